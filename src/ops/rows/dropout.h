#pragma once

#include "ops/rows/rows.h"

namespace singa::ops {

/// Dropout of packed tokens, each of which draws what its place in the padded batch would. A row of
/// the kernel is a token.
template <typename Element>
struct DropPackedRows {
  static constexpr int64_t kCost = 32;
  int64_t rows;
  int width;
  int64_t length;                    ///< That of a padded row.
  const float *samples, *positions;  ///< Packing's `rows` and `positions`.
  Noise noise;
  uint32_t threshold;  ///< These two are as in DropoutSpec.
  float scale;
  bool adds;
  const Element* x;
  Element* y;  ///< May be x.

  template <typename Loop>
  SINGA_HOST_DEVICE void operator()(int64_t token, Loop loop) const {
    const int64_t sample = samples[token] < 0 ? 0 : static_cast<int64_t>(samples[token]);
    const auto position = static_cast<int64_t>(positions[token]);
    const int64_t first = ((noise.clock[1] + sample) * length + position) * width;
    const Element* const in = x + token * width;
    Element* const out = y + token * width;
    noise.ForEachWord(loop, first, width, [&](int j, uint32_t word) {
      const float kept = in[j] * (word >= threshold ? scale : 0);
      out[j] = adds ? out[j] + kept : kept;
    });
  }
};

}  // namespace singa::ops
