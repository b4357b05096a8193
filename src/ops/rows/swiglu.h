#pragma once

#include "ops/kernels/formulas.h"
#include "ops/rows/rows.h"

namespace singa::ops {

/// y = silu(gate) * up. `y` may be either.
template <typename Element>
struct SwiGluRows {
  static constexpr int64_t kCost = 8;
  int64_t rows;
  int width;
  const Element *gate, *up;
  Element* y;

  template <typename Loop>
  SINGA_HOST_DEVICE void operator()(int64_t row, Loop loop) const {
    const int64_t at = row * width;
    loop.Each(width, [&](int j) { y[at + j] = Silu{}(gate[at + j]) * up[at + j]; });
  }
};

/// Overwrites both gradients, either of which may be `dy`.
template <typename Element>
struct SwiGluBackwardRows {
  static constexpr int64_t kCost = 12;
  int64_t rows;
  int width;
  const Element *gate, *up, *dy;
  Element *dgate, *dup;

  template <typename Loop>
  SINGA_HOST_DEVICE void operator()(int64_t row, Loop loop) const {
    const int64_t at = row * width;
    loop.Each(width, [&](int j) {
      const float grad = dy[at + j];
      const float x = gate[at + j];
      const float slope = Silu::Backward(x, grad * up[at + j]);
      dup[at + j] = grad * Silu{}(x);
      dgate[at + j] = slope;
    });
  }
};

}  // namespace singa::ops
