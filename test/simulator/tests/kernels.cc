#include "simulator/tests/kernels.h"

#include <array>

namespace singa::simulator {
namespace {

template <typename Kernel, typename... Arguments>
cudaError_t Launch(cudaStream_t stream, dim3 grid, dim3 block, Kernel kernel,
                   Arguments... arguments) {
  const cudaLaunchConfig_t config{.gridDim = grid, .blockDim = block, .stream = stream};
  return cudaLaunchKernelEx(&config, kernel, arguments...);
}

__global__ void __launch_bounds__(1024)
    AddKernel(float* __restrict__ data, int count, float amount) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
    data[i] += amount;
  }
}

__global__ void CoordinatesKernel(float* data) {
  const unsigned block = blockIdx.y * gridDim.x + blockIdx.x;
  __syncthreads();  // A thread must still know itself after others have run.
  data[(block * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x] =
      blockIdx.y * 1000 + blockIdx.x * 100 + threadIdx.y * 10 + threadIdx.x;
}

template <typename Sum>
__global__ void SumKernel(const float* values, float* sums, bool with_barrier) {
  __shared__ Sum partial[32];
  Sum sum = values[blockIdx.x * blockDim.x + threadIdx.x];
#pragma unroll
  for (int mask = 16; mask > 0; mask /= 2) sum += __shfl_xor_sync(~0U, sum, mask);
  if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = sum;
  if (with_barrier) __syncthreads();
  if (threadIdx.x != 0) return;
  sum = 0;
  for (unsigned warp = 0; warp < blockDim.x / 32; ++warp) sum += partial[warp];
  sums[blockIdx.x] = sum;
}

__global__ void LeavingKernel() {
  if (threadIdx.x < 60) __syncthreads();
}

__global__ void TwoBarriersKernel() {
  if (threadIdx.x < 32) __syncthreads();
  if (threadIdx.x >= 32) __syncthreads();
}

__global__ void VectorKernel(float* to, const float* from) {
  *reinterpret_cast<float4*>(to) = *reinterpret_cast<const float4*>(from);
}

__global__ void GreedyKernel(char /*first*/, std::array<float, 1024> /*rest*/) {}

}  // namespace

cudaError_t Add(cudaStream_t stream, float* data, int count, float amount, dim3 grid, dim3 block) {
  return Launch(stream, grid, block, AddKernel, data, count, amount);
}

cudaError_t WriteCoordinates(cudaStream_t stream, float* data) {
  return Launch(stream, {2, 3}, {4, 2}, CoordinatesKernel, data);
}

cudaError_t SumBlocks(cudaStream_t stream, const float* values, float* sums, int blocks,
                      int threads, bool with_barrier) {
  return Launch(stream, blocks, threads, SumKernel<double>, values, sums, with_barrier);
}

cudaError_t LeaveBeforeBarrier(cudaStream_t stream) { return Launch(stream, 1, 64, LeavingKernel); }

cudaError_t MeetAtTwoBarriers(cudaStream_t stream) {
  return Launch(stream, 1, 64, TwoBarriersKernel);
}

cudaError_t CopyFourFloats(cudaStream_t stream, float* to, const float* from) {
  return Launch(stream, 1, 1, VectorKernel, to, from);
}

cudaError_t PassTooManyBytes(cudaStream_t stream) {
  return Launch(stream, 1, 1, GreedyKernel, 'a', std::array<float, 1024>{});
}

}  // namespace singa::simulator
