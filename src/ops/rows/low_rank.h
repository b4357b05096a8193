#pragma once

#include "ops/rows/element.h"
#include "ops/rows/rows.h"

namespace singa::ops {

/// Rounds both factors of an adapter, each as it is and times the scale. A row is a run of the
/// elements of the first, and then of the second.
struct RoundFactorsRows {
  static constexpr int64_t kCost = 2;
  int64_t rows;
  int width;
  struct Factor {
    int64_t size;
    const float* values;
    BFloat16Element *plain, *scaled;
  } down, up;
  float scale;

  template <typename Loop>
  SINGA_HOST_DEVICE void operator()(int64_t row, Loop loop) const {
    const auto round = [&](const Factor& factor, int64_t at) {
      if (at >= factor.size) return;
      const float value = factor.values[at];
      factor.plain[at] = value;
      factor.scaled[at] = scale * value;
    };
    loop.Each(width, [&](int j) {
      const int64_t at = row * width + j;
      at < down.size ? round(down, at) : round(up, at - down.size);
    });
  }
};

}  // namespace singa::ops
