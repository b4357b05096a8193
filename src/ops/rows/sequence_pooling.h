#pragma once

#include "ops/rows/rows.h"

namespace singa::ops {

enum class SequencePooling : uint8_t { kMean, kFirst, kMax, kSumOverRoot };

/// Makes one vector of each sequence's real positions, and zeros if it has none. With `dy`, it adds
/// to the gradient `dx` instead. Of equal maxima, the first gets the gradient.
struct SequencePoolingRows {
  static constexpr int64_t kCost = 64;
  int64_t rows;
  int width, length, skip;
  SequencePooling method;
  Padding padding;
  const float* starts;  ///< Null, or as in Packing.
  const float *x, *dy;
  float *y, *dx;

  template <typename Loop>
  SINGA_HOST_DEVICE void operator()(int64_t row, Loop loop) const {
    const int64_t start = starts != nullptr ? static_cast<int64_t>(starts[row]) : row * length;
    const int own = starts != nullptr ? static_cast<int>(starts[row + 1] - starts[row]) : length;
    const int end = method == SequencePooling::kFirst && skip < own ? skip + 1 : own;
    const int64_t out = row * width;
    if (method == SequencePooling::kMax) {
      loop.Each(width, [&](int j) { TakeMax(row, start * width + j, end, out + j); });
      return;
    }
    float count = 0;
    for (int t = skip; t < end; ++t) count += padding.IsReal(row, t) ? 1 : 0;
    const float share = 1 / (method == SequencePooling::kSumOverRoot ? std::sqrt(count) : count);
    if (dy == nullptr) loop.Each(width, [&](int j) { y[out + j] = 0; });
    for (int t = skip; t < end; ++t) {
      if (!padding.IsReal(row, t)) continue;
      const int64_t at = (start + t) * width;
      if (dy == nullptr) {
        loop.Each(width, [&](int j) { y[out + j] += share * x[at + j]; });
      } else {
        loop.Each(width, [&](int j) { dx[at + j] += share * dy[out + j]; });
      }
    }
  }

  SINGA_HOST_DEVICE void TakeMax(int64_t row, int64_t first, int end, int64_t out) const {
    int64_t best = -1;
    for (int64_t t = skip, at = first + t * width; t < end; ++t, at += width) {
      if (padding.IsReal(row, t) && (best < 0 || x[at] > x[best] || std::isnan(x[at]))) best = at;
    }
    if (dy == nullptr) y[out] = best < 0 ? 0 : x[best];
    if (dy != nullptr && best >= 0) dx[best] += dy[out];
  }
};

}  // namespace singa::ops
