#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "singa/core/tensor.h"

namespace singa {

/// An axis of a loop over a sink and two operands, with the stride of each.
struct Axis {
  int64_t size = 1;
  int64_t y = 0, a = 0, b = 0;
};

/// The loops over three tensors of one shape, from the innermost outwards and merged where
/// possible. They follow the sink's memory order, or the operands' if the sink collects sums.
struct LoopNest {
  std::array<Axis, Shape::kMaxRank> axes{};
  size_t rank = 0;
  bool sums = false;  ///< Whether several positions share an element of the sink.

  LoopNest() = default;
  LoopNest(const Tensor& y, const Tensor& a, const Tensor& b) {
    std::array<Axis, Shape::kMaxRank> found{};
    size_t count = 0;
    for (size_t i = y.shape().rank(); i-- > 0;) {
      if (y.shape()[i] == 1) continue;
      found[count++] = {y.shape()[i], y.strides()[i], a.strides()[i], b.strides()[i]};
      sums = sums || y.strides()[i] == 0;
    }
    const auto pace = [this](const Axis& axis) { return sums ? std::max(axis.a, axis.b) : axis.y; };
    for (size_t i = 0; i < count; ++i) {
      for (size_t j = i + 1; j < count; ++j) {
        if (pace(found[j]) < pace(found[i])) std::swap(found[i], found[j]);
      }
      Append(found[i]);
    }
  }

  void Append(const Axis& outer) {
    if (rank > 0) {
      Axis& inner = axes[rank - 1];
      if (outer.y == inner.y * inner.size && outer.a == inner.a * inner.size &&
          outer.b == inner.b * inner.size) {
        inner.size *= outer.size;
        return;
      }
    }
    axes[rank++] = outer;
  }
};

}  // namespace singa
