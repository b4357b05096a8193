#pragma once

#include "ops/kernels/formulas.h"
#include "ops/rows/rows.h"

namespace singa::ops {

/// Turns features j and j + half of each head of a token by its position times frequency j.
template <typename Element>
struct RopeRows {
  static constexpr int64_t kCost = 8;
  int64_t rows;
  int width, half;
  int64_t length, first;   ///< Row r is at position first + r % length, unless there are these:
  const float* positions;  ///< One for each row.
  float sign;              ///< -1 turns back.
  bool adds;
  const Element* x;
  const float* frequencies;
  Element* y;  ///< May be x.

  template <typename Loop>
  SINGA_HOST_DEVICE void operator()(int64_t row, Loop loop) const {
    const float position =
        positions != nullptr ? positions[row] : static_cast<float>(first + row % length);
    const Element* const in = x + row * width;
    Element* const out = y + row * width;
    loop.Each(half, [&](int j) {
      const float angle = position * frequencies[j];
      const float sine = sign * Sinusoid{}(angle);
      const float cosine = Sinusoid{0.25F}(angle);
      for (int at = j; at < width; at += 2 * half) {
        const float a = in[at] * cosine - in[at + half] * sine;
        const float b = in[at + half] * cosine + in[at] * sine;
        out[at] = adds ? out[at] + a : a;
        out[at + half] = adds ? out[at + half] + b : b;
      }
    });
  }
};

}  // namespace singa::ops
