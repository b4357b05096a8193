#pragma once

#include "singa/core/tensor.h"

namespace singa::ops {

/// Returns the softmax of `scores` along the last axis of `shape`, which has as many elements. It
/// reads bfloat16 as it is, so no gradient may reach it.
Tensor Probabilities(const Tensor& scores, const Shape& shape);

}  // namespace singa::ops
