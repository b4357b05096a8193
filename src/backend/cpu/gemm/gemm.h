#pragma once

// Matrix products on the calling thread, for AVX2 and AVX-512. Unlike a BLAS, they let a caller
// keep a packed factor, and add the bias and the ReLU while a tile is in registers. The terms of
// each element are summed in an order that depends on nothing but their number.

#include <algorithm>
#include <cstdint>

#include "backend/cpu/vector.h"

namespace singa::cpu {

/// The columns of the right factor that are packed together.
inline constexpr int64_t kPanel = 2 * kLanes;

/// A tile of the product stays in registers. With its operands, it fills 15 of AVX2's 16, or 29 of
/// AVX-512's 32.
inline constexpr int64_t kTileRows = 6;
constexpr int64_t TileColumns(InstructionSet set) {
  return set == InstructionSet::kAvx512 ? 4 * kPanel : kPanel;
}

/// The most terms of a sum that are added in registers.
inline constexpr int64_t kBlockDepth = 256;

/// c [m, n] = a [m, k] b [k, n], where k > 0.
struct ProductSize {
  int64_t m, n, k;
};

/// Element (i, j) is at data + i * row + j * column.
template <typename Element>
struct StridedMatrix {
  const Element* data;
  int64_t row, column;

  StridedMatrix From(int64_t i, int64_t j) const {
    return {data + i * row + j * column, row, column};
  }
};
using Strided = StridedMatrix<float>;
using StridedHalves = StridedMatrix<uint16_t>;  ///< Of bfloat16.

/// A right factor whose columns lie in panels. The last one can be read in its full width.
struct Panels {
  const float* data;
  int64_t row;    ///< From one row of a panel to the next.
  int64_t panel;  ///< From one panel to the next.

  /// `j` starts a panel.
  Panels From(int64_t i, int64_t j) const {
    return {data + i * row + j / kPanel * panel, row, panel};
  }
};

/// A row-major product, and what is done to it.
struct Product {
  float* data;
  int64_t row;
  bool adds = false;
  const float* bias = nullptr;
  bool relu = false;

  Product From(int64_t i, int64_t j) const {
    return {data + i * row + j, row, adds, bias != nullptr ? bias + j : nullptr, relu};
  }
};

/// Calls `visit(first term, terms, product)` for blocks of a sum of `k` terms.
template <int64_t kMost = kBlockDepth, int64_t kUnit = kLanes, typename Visit>
void ForEachDepth(int64_t k, const Product& c, const Visit& visit) {
  const int64_t depth = k <= kMost ? k : EvenPart(k, kMost, kUnit);
  for (int64_t p = 0; p < k; p += depth) {
    const bool last = p + depth >= k;
    visit(p, std::min(depth, k - p),
          Product{c.data, c.row, c.adds || p > 0, last ? c.bias : nullptr, last && c.relu});
  }
}

/// Copies b [k, n], which is contiguous along one axis, to k * RoundUp(n, kPanel) floats.
Panels Pack(const Strided& b, int64_t k, int64_t n, float* room);

void Multiply(InstructionSet set, const ProductSize& size, const Strided& a, const Panels& b,
              const Product& c);

/// Packs as it goes, into the thread's PackingBuffers. Returns false, and
/// does nothing, if it cannot get them. Each factor is contiguous along one axis.
[[nodiscard]] bool Multiply(InstructionSet set, const ProductSize& size, const Strided& a,
                            const Strided& b, const Product& c);
/// The same for a factor that it widens while it packs.
[[nodiscard]] bool Multiply(InstructionSet set, const ProductSize& size, const Strided& a,
                            const StridedHalves& b, const Product& c);

}  // namespace singa::cpu
