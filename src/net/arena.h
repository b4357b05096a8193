#pragma once

#include <cstddef>
#include <span>

namespace singa {

/// A run of bytes that is needed from one moment to another, both included.
struct Allocation {
  size_t bytes = 0;
  size_t first = 0;
  size_t last = 0;
  size_t offset = 0;
};

/// Chooses aligned offsets so that allocations which are needed at the same time do not overlap.
/// Returns the bytes that they span.
size_t PackArena(std::span<Allocation> allocations);

}  // namespace singa
