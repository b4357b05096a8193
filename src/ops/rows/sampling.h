#pragma once

#include "ops/kernels/math.h"
#include "ops/kernels/sampling.h"

namespace singa::ops {

struct DrawRows {
  static constexpr int64_t kCost = 32;
  int64_t rows;
  int width;
  int64_t positions;
  Distribution distribution;
  float amount;
  Noise noise;
  Lines x, y;

  SINGA_HOST_DEVICE float Drawn(float value, const RandomBlock& random) const {
    const float unit = Noise::Unit(random.a);
    switch (distribution) {
      case Distribution::kDropout:
        return unit < amount ? 0 : value / (1 - amount);
      case Distribution::kBernoulli:
        return unit < value ? 1 : 0;
      case Distribution::kNormal:  // By Box and Muller's method.
        return value + std::sqrt(-2 * Log(unit)) * SineOfTurns(Noise::Unit(random.b));
      default:
        return unit;
    }
  }

  template <typename Loop>
  SINGA_HOST_DEVICE void operator()(int64_t row, Loop loop) const {
    const int64_t sample = row / positions;
    const int64_t position = row % positions;
    const float* const in = x.At(sample, position);
    float* const out = y.At(sample, position);
    loop.Each(width, [&](int j) {
      out[j] = Drawn(in[j], noise.At(sample, positions * width, position * width + j));
    });
  }
};

struct CropRows {
  static constexpr int64_t kCost = 4;
  int64_t rows;
  int width;
  int64_t channels, height, image_height, image_width;
  CropSpec spec;
  const float* x;
  float* y;

  template <typename Loop>
  SINGA_HOST_DEVICE void operator()(int64_t row, Loop loop) const {
    const int64_t plane = row / height;
    int64_t top = (image_height - height) / 2;
    int64_t left = (image_width - width) / 2;
    bool flipped = false;
    if (spec.random) {
      const RandomBlock random = spec.noise.At(plane / channels, 1, 0);
      top = random.a % (image_height - height + 1);
      left = random.b % (image_width - width + 1);
      flipped = spec.mirror && random.c % 2 == 1;
    }
    const float* const in = x + (plane * image_height + top + row % height) * image_width + left;
    loop.Each(width,
              [&](int j) { y[row * width + j] = spec.scale * in[flipped ? width - 1 - j : j]; });
  }
};

}  // namespace singa::ops
