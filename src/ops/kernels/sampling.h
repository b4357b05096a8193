// Random operations on float batches. No result depends on how workers share the batch.
#pragma once

#include "ops/rows/rows.h"

namespace singa::ops {

enum class Distribution : uint8_t {
  kUniform,    ///< In (0, 1), whatever x is.
  kBernoulli,  ///< 1 with the probability x, and otherwise 0.
  kNormal,     ///< With the mean x and the variance 1.
  kDropout,    ///< 0 with the probability `ratio`, and otherwise x / (1 - ratio).
};

/// For [batch, width] or [batch, positions, width], contiguous along the last axis. `y` may be `x`.
void Draw(Distribution distribution, const Noise& noise, const Tensor& x, const Tensor& y,
          float ratio = 0);

struct CropSpec {
  float scale = 1;
  bool random = false;  ///< Otherwise it takes the centre, and flips nothing.
  bool mirror = false;
  Noise noise = {};
};

/// Cuts a window the size of y from each row-major image.
void Crop(const CropSpec& spec, const Tensor& x, const Tensor& y);

}  // namespace singa::ops
