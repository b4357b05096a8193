#pragma once

#include "ops/rows/rows.h"

namespace singa::ops {

struct NormForwardRows {
  static constexpr int64_t kCost = 4;
  int64_t rows;
  int width;
  bool centred;
  float epsilon;
  const float *x, *weight, *bias;
  float *y, *moments;

  template <typename Loop>
  SINGA_HOST_DEVICE void operator()(int64_t row, Loop loop) const {
    const float* const in = x + row * width;
    float* const out = y + row * width;
    const auto count = static_cast<float>(width);
    const float mean = centred ? loop.Sum(width, [&](int j) { return in[j]; }) / count : 0;
    const float squares = loop.Sum(width, [&](int j) { return (in[j] - mean) * (in[j] - mean); });
    const float gain = 1 / std::sqrt(squares / count + epsilon);
    loop.Each(width, [&](int j) { out[j] = (in[j] - mean) * gain * weight[j]; });
    if (bias != nullptr) loop.Each(width, [&](int j) { out[j] += bias[j]; });
    if (!loop.first()) return;
    moments[2 * row] = mean;
    moments[2 * row + 1] = gain;
  }
};

struct NormBackwardRows {
  static constexpr int64_t kCost = 6;
  int64_t rows;
  int width;
  bool centred, adds;
  const float *x, *weight, *moments, *dy;
  float* terms;  ///< Receives each element's share of the weight's gradient.
  float* dx;     ///< May be null.

  template <typename Loop>
  SINGA_HOST_DEVICE void operator()(int64_t row, Loop loop) const {
    const float* const in = x + row * width;
    const float* const grad = dy + row * width;
    float* const term = terms + row * width;
    const float mean = moments[2 * row];
    const float gain = moments[2 * row + 1];
    const auto count = static_cast<float>(width);
    const float along = loop.Sum(width, [&](int j) {
      term[j] = grad[j] * (in[j] - mean) * gain;
      return term[j] * weight[j];
    }) * gain / count;
    if (dx == nullptr) return;
    const float shift =
        centred ? loop.Sum(width, [&](int j) { return grad[j] * weight[j]; }) / count : 0;
    const auto slope = [&](int j) {
      return gain * (grad[j] * weight[j] - shift - (in[j] - mean) * along);
    };
    float* const out = dx + row * width;
    if (adds) {
      loop.Each(width, [&](int j) { out[j] += slope(j); });
    } else {
      loop.Each(width, [&](int j) { out[j] = slope(j); });
    }
  }
};

}  // namespace singa::ops
