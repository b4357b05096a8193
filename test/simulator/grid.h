#pragma once

// Runs a kernel's threads on the CPU, one block at a time. A thread runs until it ends or has to
// wait for others, and a warp runs as far ahead of the rest of its block as the barriers let it.

#include <vector_types.h>

#include <cstdint>
#include <functional>

namespace singa::simulator {

/// The built-in variables of the thread that is running.
struct Position {
  uint3 thread;
  uint3 block;
  dim3 block_size;
  dim3 grid_size;
};
[[gnu::visibility("hidden")]] extern Position position;

/// Calls `thread` once for each thread of the grid. Every other run takes blocks and threads in
/// reverse. Refuses with cudaErrorLaunchFailure if they disagree about a barrier or a shuffle.
void RunGrid(dim3 grid_size, dim3 block_size, const std::function<void()>& thread);

/// Waits for all threads of the block, which must come from the same source line.
void Barrier(int line);

/// Waits for all 32 lanes of the warp, and returns the value of lane `own ^ lane_mask`.
uint64_t ShuffleXor(unsigned members, uint64_t value, int lane_mask, int width, int line);

}  // namespace singa::simulator
