#pragma once

// Resizing channels-last images. A row is one pixel.

#include "ops/rows/rows.h"

namespace singa::ops {

/// Where the new pixels lie among the old ones, along one axis.
struct ResizeAxis {
  int from, to;
  bool nearest, align_corners;

  /// A new pixel is (1 - share) of the old pixel `low`, and `share` of `high`.
  struct Blend {
    int low, high;
    float share;

    SINGA_HOST_DEVICE float WeightOf(int old) const {
      return (old == low ? 1 - share : 0) + (old == high ? share : 0);
    }
  };

  SINGA_HOST_DEVICE float step() const {
    if (!align_corners) return static_cast<float>(from) / static_cast<float>(to);
    return to > 1 ? static_cast<float>(from - 1) / static_cast<float>(to - 1) : 0;
  }

  SINGA_HOST_DEVICE Blend BlendOf(int pixel) const {
    const float centre = nearest || align_corners ? 0 : 0.5F;
    const float place = (static_cast<float>(pixel) + centre) * step() - centre;
    const int low = place < static_cast<float>(from - 1) ? static_cast<int>(place) : from - 1;
    if (nearest || place <= 0 || low == from - 1) return {low, low, 0};
    return {low, low + 1, place - static_cast<float>(low)};
  }

  /// Returns the first new pixel that reads that old one or a later one.
  SINGA_HOST_DEVICE int FirstReaderOf(int old) const {
    const float guess = step() > 0 ? static_cast<float>(old - 1) / step() - 1 : 0;
    int pixel = guess > 0 ? static_cast<int>(guess) : 0;
    while (pixel < to && BlendOf(pixel).high < old) ++pixel;
    return pixel;
  }
};

struct ResizeRows {
  static constexpr int64_t kCost = 8;
  int64_t rows;
  int width;
  ResizeAxis down, across;
  const float* x;
  float* y;

  template <typename Loop>
  SINGA_HOST_DEVICE void operator()(int64_t row, Loop loop) const {
    const ResizeAxis::Blend h = across.BlendOf(static_cast<int>(row % across.to));
    const ResizeAxis::Blend v = down.BlendOf(static_cast<int>(row / across.to % down.to));
    const auto at = [&](int line, int column) {
      return x + ((row / across.to / down.to * down.from + line) * across.from + column) * width;
    };
    const float* const a = at(v.low, h.low);
    const float* const b = at(v.low, h.high);
    const float* const c = at(v.high, h.low);
    const float* const d = at(v.high, h.high);
    float* const out = y + row * width;
    if (down.nearest) {
      loop.Each(width, [&](int j) { out[j] = a[j]; });
      return;
    }
    loop.Each(width, [&](int j) {
      out[j] = (1 - v.share) * ((1 - h.share) * a[j] + h.share * b[j]) +
               v.share * ((1 - h.share) * c[j] + h.share * d[j]);
    });
  }
};

/// Each old pixel gathers its gradient, so the order of the sums is fixed.
struct ResizeBackwardRows {
  static constexpr int64_t kCost = 32;
  int64_t rows;
  int width;
  ResizeAxis down, across;
  bool adds;
  const float* dy;
  float* dx;

  template <typename Loop>
  SINGA_HOST_DEVICE void operator()(int64_t row, Loop loop) const {
    const auto column = static_cast<int>(row % across.from);
    const auto line = static_cast<int>(row / across.from % down.from);
    const float* const sample = dy + row / across.from / down.from * down.to * across.to * width;
    float* const sums = dx + row * width;
    if (!adds) loop.Each(width, [&](int j) { sums[j] = 0; });
    const int first_column = across.FirstReaderOf(column);
    for (int i = down.FirstReaderOf(line); i < down.to; ++i) {
      const ResizeAxis::Blend v = down.BlendOf(i);
      if (v.low > line) break;
      for (int k = first_column; k < across.to; ++k) {
        const ResizeAxis::Blend h = across.BlendOf(k);
        if (h.low > column) break;
        const float weight = v.WeightOf(line) * h.WeightOf(column);
        const float* const slopes = sample + (int64_t{i} * across.to + k) * width;
        loop.Each(width, [&](int j) { sums[j] += weight * slopes[j]; });
      }
    }
  }
};

}  // namespace singa::ops
