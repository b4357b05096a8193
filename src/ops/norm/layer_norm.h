#pragma once

#include "singa/core/tensor.h"

namespace singa::ops {

/// As singa::RmsNorm, for each head of `x` [..., heads * size] by itself. `weight` is [size].
Tensor RmsNormOfHeads(const Tensor& x, const Tensor& weight, float epsilon);

}  // namespace singa::ops
