#pragma once

#include <functional>
#include <span>
#include <vector>

#include "singa/net/layer.h"

namespace singa {

/// Some consecutive elements of a tensor, in the order in which they lie in memory.
struct Piece {
  Tensor elements;  ///< It has one axis, and may be empty.
  int64_t first = 0;
  /// 1 unless the tensor is channels-last, which reorders the elements within each of its rows.
  int64_t channels = 1;

  /// Returns what it has of those elements, which are whole rows, as a piece of just them.
  Piece Within(Interval rows) const;
  /// Takes its values from `read`, which gives some of the whole tensor's in row-major order.
  void Fill(const Shape& whole, const std::function<std::vector<float>(Interval)>& read) const;
};

/// Brings whole rows of `row` elements, which lie as in a Piece, into row-major order.
void ToRowMajor(std::span<std::byte> rows, int64_t row, int64_t channels, size_t element_bytes);

}  // namespace singa
