// A block takes a row at a time.

#include "backend/cuda/cuda_backend.h"
#include "backend/cuda/kernels/kernel.cuh"
#include "ops/rows/row_kernel.h"

namespace singa::cuda {
namespace {

struct BlockLoop {
  __device__ static bool first() { return threadIdx.x == 0; }

  template <typename Function>
  __device__ static void Each(int count, const Function& function) {
    for (const int64_t j : BlockRange(count)) function(static_cast<int>(j));
  }

  template <typename Function>
  __device__ static float Sum(int count, const Function& function) {
    float sum = 0;
    Each(count, [&](int j) { sum += function(j); });
    return BlockReduce(sum);
  }

  template <typename Function>
  __device__ static float Max(int count, const Function& function) {
    float most = -INFINITY;
    Each(count, [&](int j) { most = std::fmax(most, function(j)); });
    return BlockReduce(most, [](float a, float b) { return std::fmax(a, b); });
  }
};

template <typename Kernel>
__global__ void EachRow(Kernel kernel) {
  for (const int64_t row : RangeOfBlocks(kernel.rows)) kernel(row, BlockLoop());
}

template <typename Kernel>
void LaunchRows(Queue& queue, const Kernel& kernel) {
  const auto blocks = static_cast<unsigned>(std::min(kernel.rows, MaxBlocks(queue)));
  Launch(queue, EachRow<Kernel>, {blocks, GridFor(queue, kernel.width).threads}, kernel);
}

}  // namespace

void CudaBackend::RunRows(const ops::RowKernel& kernel) {
  std::visit([this](const auto& rows) { LaunchRows(queue(), rows); }, kernel.kernel);
}

}  // namespace singa::cuda
