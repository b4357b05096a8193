#pragma once

// Put in front of a .cu file, this lets a C++ compiler build its kernels for the simulator.
// NVIDIA's headers already turn __global__, __device__ and __host__ into nothing.

#include <cuda_runtime.h>

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "simulator/grid.h"
#include "simulator/launch.h"

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): CUDA's own names.

#define cudaLaunchKernelEx singa::simulator::LaunchKernel

// One block runs at a time, so one copy is enough.
#undef __shared__
#define __shared__ static

#undef __launch_bounds__
#define __launch_bounds__(...)

static constexpr const uint3& threadIdx = singa::simulator::position.thread;
static constexpr const uint3& blockIdx = singa::simulator::position.block;
static constexpr const dim3& blockDim = singa::simulator::position.block_size;
static constexpr const dim3& gridDim = singa::simulator::position.grid_size;
constexpr int warpSize = 32;

inline void __syncthreads(int line = __builtin_LINE()) { singa::simulator::Barrier(line); }

template <typename T>
  requires std::is_arithmetic_v<T> && (sizeof(T) <= sizeof(uint64_t))
T __shfl_xor_sync(unsigned members, T value, int lane_mask, int width = warpSize,
                  int line = __builtin_LINE()) {
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  bits = singa::simulator::ShuffleXor(members, bits, lane_mask, width, line);
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
