#pragma once

// What our kernels share: launching, looping and reducing.
//
// Kernels use no atomics, so their sums repeat bit for bit. They also keep to plain C++, barriers
// and shuffles, so that the tests can run them on the CPU. Their files leave out core/check.h,
// as nvcc cannot compile fmt 9.

#include <cuda_runtime.h>

#include <algorithm>
#include <cstdint>

#include "backend/cuda/queue.h"
#include "core/ceil_divide.h"
#include "singa/core/tensor.h"

namespace singa::cuda {

inline constexpr int kWarp = 32;
inline constexpr int kBlockThreads = 256;

struct Grid {
  dim3 blocks, threads;
};

/// The most blocks worth starting. Beyond that, each loops.
inline int64_t MaxBlocks(const Queue& queue) { return int64_t{16} * queue.multiprocessors(); }

/// A grid for a kernel that loops over GridRange(items).
inline Grid GridFor(const Queue& queue, int64_t items) {
  const int64_t blocks = std::min(CeilDivide(items, kBlockThreads), MaxBlocks(queue));
  const int64_t threads = std::min<int64_t>(CeilDivide(items, kWarp) * kWarp, kBlockThreads);
  return {static_cast<unsigned>(blocks), static_cast<unsigned>(threads)};
}

/// Does nothing for an empty grid.
template <typename... Parameters, typename... Arguments>
void Launch(Queue& queue, void (*kernel)(Parameters...), const Grid& grid,
            const Arguments&... arguments) {
  if (grid.blocks.x == 0) return;
  const Queue::Turn turn(queue);
  cudaLaunchConfig_t config{};
  config.gridDim = grid.blocks;
  config.blockDim = grid.threads;
  config.stream = turn.stream();
  Check(cudaLaunchKernelEx(&config, kernel, arguments...), "launching a kernel");
}

/// first, first + step, ... below `limit`, for a range-based loop.
struct StridedRange {
  int64_t first, step, limit;

  __device__ StridedRange begin() const { return *this; }
  __device__ int64_t end() const { return limit; }
  __device__ int64_t operator*() const { return first; }
  __device__ void operator++() { first += step; }
  __device__ bool operator!=(int64_t end) const { return first < end; }
};

/// This thread's share of [0, count), which the whole grid divides.
__device__ inline StridedRange GridRange(int64_t count) {
  return {int64_t{blockIdx.x} * blockDim.x + threadIdx.x, int64_t{gridDim.x} * blockDim.x, count};
}

/// This thread's share of [0, count), which its block divides.
__device__ inline StridedRange BlockRange(int64_t count) {
  return {threadIdx.x, blockDim.x, count};
}

/// This block's share of [0, count).
__device__ inline StridedRange RangeOfBlocks(int64_t count) {
  return {blockIdx.x, gridDim.x, count};
}

struct SumOf {
  template <typename T>
  __device__ T operator()(T a, T b) const {
    return a + b;
  }
};

/// Every thread of a warp calls this, and gets the result.
template <typename T, typename Combine = SumOf>
__device__ T WarpReduce(T value, Combine combine = {}) {
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(0xFFFFFFFF, value, distance));
  }
  return value;
}

/// The same for a one-dimensional block of whole warps.
template <typename T, typename Combine = SumOf>
__device__ T BlockReduce(T value, Combine combine = {}) {
  __shared__ T parts[kBlockThreads / kWarp];
  value = WarpReduce(value, combine);
  if (blockDim.x == kWarp) return value;
  __syncthreads();  // Until everybody has read the last call's parts.
  if (threadIdx.x % kWarp == 0) parts[threadIdx.x / kWarp] = value;
  __syncthreads();
  value = parts[0];
  for (unsigned warp = 1; warp < blockDim.x / kWarp; ++warp) value = combine(value, parts[warp]);
  return value;
}

/// Finishes sums over blocks. `partials` has a row of `blocks` for each element of the dense float
/// tensor `totals`, and then for each of `more`, which is optional.
void SumPartials(Queue& queue, const double* partials, int64_t blocks, const Tensor& totals,
                 const Tensor& more = {});

}  // namespace singa::cuda
