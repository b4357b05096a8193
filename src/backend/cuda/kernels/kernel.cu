#include "backend/cuda/kernels/kernel.cuh"

namespace singa::cuda {
namespace {

__global__ void SumRows(const double* partials, int64_t blocks, float* totals, unsigned count,
                        float* more) {
  double sum = 0;
  for (const int64_t i : BlockRange(blocks)) sum += partials[blockIdx.x * blocks + i];
  sum = BlockReduce(sum);
  float* const total = blockIdx.x < count ? totals + blockIdx.x : more + (blockIdx.x - count);
  if (threadIdx.x == 0) *total = static_cast<float>(sum);
}

}  // namespace

void SumPartials(Queue& queue, const double* partials, int64_t blocks, const Tensor& totals,
                 const Tensor& more) {
  const auto count = static_cast<unsigned>(totals.size());
  const Grid grid{count + static_cast<unsigned>(more.defined() ? more.size() : 0),
                  GridFor(queue, std::max<int64_t>(blocks, 1)).threads};
  Launch(queue, SumRows, grid, partials, blocks, totals.device_data(), count,
         more.defined() ? more.device_data() : nullptr);
}

}  // namespace singa::cuda
