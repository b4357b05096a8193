#include "backend/cuda/kernel.cuh"

namespace singa::cuda {
namespace {

__global__ void SumRows(const double* partials, int64_t blocks, float* totals) {
  double sum = 0;
  for (const int64_t i : BlockRange(blocks)) sum += partials[blockIdx.x * blocks + i];
  sum = BlockReduce(sum);
  if (threadIdx.x == 0) totals[blockIdx.x] = static_cast<float>(sum);
}

}  // namespace

void SumPartials(Queue& queue, const double* partials, int sums, int64_t blocks, float* totals) {
  const Grid grid{static_cast<unsigned>(sums),
                  GridFor(queue, std::max<int64_t>(blocks, 1)).threads};
  Launch(queue, SumRows, grid, partials, blocks, totals);
}

}  // namespace singa::cuda
