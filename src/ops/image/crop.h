#pragma once

#include "singa/core/tensor.h"

namespace singa::ops {

/// Returns a square of `size` from each image, or with 0 the whole image, times `scale`. In
/// training its place is random, and with `mirror` so is a flip. Otherwise it is the centre.
Tensor RandomCrop(const Tensor& images, int64_t size, float scale, bool mirror);

}  // namespace singa::ops
