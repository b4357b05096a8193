#pragma once

#include <cstddef>
#include <optional>
#include <span>

namespace singa::graph {

/// From one moment to another, both included.
struct Lifetime {
  size_t first = 0;
  size_t last = 0;
};

/// A run of bytes, and when it is needed.
struct Allocation {
  size_t bytes = 0;
  Lifetime life;
  std::optional<Lifetime> second_life = {};  ///< For what is dropped and computed again.
  size_t offset = 0;
};

/// Chooses aligned offsets so that allocations which are needed at the same time do not overlap.
/// Returns the bytes that they span.
size_t PackArena(std::span<Allocation> allocations);

}  // namespace singa::graph
