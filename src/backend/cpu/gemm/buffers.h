#pragma once

#include <array>

#include "backend/cpu/gemm/gemm.h"

namespace singa::cpu {

/// The most columns of a packed block, which then takes half of the second-level cache.
int64_t BlockWidth();
inline constexpr int64_t kWidestBlock = 512;
/// The rows of a left factor that are copied at once: whole tiles and cache lines.
inline constexpr int64_t kSlabRows = 48;
inline constexpr int64_t kSlabDepth = kBlockDepth + kLanes;

/// Where a thread packs the factors of its products.
struct alignas(64) PackingBuffers {
  static constexpr int64_t kLeftFloats = int64_t{1} << 18;

  std::array<float, kBlockDepth * kWidestBlock> block;
  std::array<float, kSlabDepth * kSlabRows> slab;
  std::array<float, kLeftFloats> left;  ///< For all of a left factor, or many of its rows.
};

/// The calling thread's, which it keeps from its first call on. Null if there is no memory.
PackingBuffers* OwnPackingBuffers();

}  // namespace singa::cpu
