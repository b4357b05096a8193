#pragma once

#include "singa/core/tensor.h"

namespace singa::ops {

/// y + scale * x A^T B^T, for `down` A [rank, inputs] and `up` B [outputs, rank]. The elements of
/// `x` are a row of inputs for each row of outputs in `y`.
Tensor AddLowRank(const Tensor& y, const Tensor& x, const Tensor& down, const Tensor& up,
                  float scale);

}  // namespace singa::ops
