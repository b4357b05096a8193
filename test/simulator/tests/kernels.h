#pragma once

// Kernels for the simulator's own tests, many of them faulty on purpose.

#include <cuda_runtime.h>

namespace singa::simulator {

/// data[i] += amount for i < count, in a grid-stride loop.
cudaError_t Add(cudaStream_t stream, float* data, int count, float amount, dim3 grid = 2,
                dim3 block = 32);

/// Each thread of a 2 x 3 grid of 4 x 2 blocks stores its coordinates as four decimal digits.
cudaError_t WriteCoordinates(cudaStream_t stream, float* data);

/// sums[b] is the sum of block b's `threads` values: by shuffles, and then through shared memory.
cudaError_t SumBlocks(cudaStream_t stream, const float* values, float* sums, int blocks,
                      int threads, bool with_barrier);

cudaError_t LeaveBeforeBarrier(cudaStream_t stream);
cudaError_t MeetAtTwoBarriers(cudaStream_t stream);
cudaError_t CopyFourFloats(cudaStream_t stream, float* to, const float* from);
cudaError_t PassTooManyBytes(cudaStream_t stream);

}  // namespace singa::simulator
