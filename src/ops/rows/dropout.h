#pragma once

#include "ops/rows/pad.h"

namespace singa::ops {

/// Dropout of some consecutive rows of packed tokens, each of which draws what its place in the
/// padded batch would. A row of the kernel is a token.
template <typename Element>
struct DropPackedRows {
  static constexpr int64_t kCost = 32;
  int64_t rows;
  int width;
  int64_t first_sample;
  int64_t length;  ///< That of a padded row.
  PaddedLayout::Starts starts;
  Noise noise;
  uint32_t threshold;  ///< These two are as in DropoutSpec.
  float scale;
  bool adds;
  const Element* x;
  Element* y;  ///< May be x.

  template <typename Loop>
  SINGA_HOST_DEVICE void operator()(int64_t row, Loop loop) const {
    const int64_t token = starts[0] + row;
    int sample = 0;
    while (token >= starts[sample + 1]) ++sample;
    const int64_t position = token - starts[sample];
    const int64_t first = ((noise.clock[1] + first_sample + sample) * length + position) * width;
    noise.ForEachWord(loop, first, width, [&](int j, uint32_t word) {
      const int64_t at = token * width + j;
      const float kept = x[at] * (word >= threshold ? scale : 0);
      y[at] = adds ? y[at] + kept : kept;
    });
  }
};

}  // namespace singa::ops
