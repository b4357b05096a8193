#pragma once

#include "singa/core/tensor.h"

namespace singa::ops {

/// Returns the positions of the `count` largest values of each flattened sample, the largest first.
/// A NaN wins, and of equal values the later one.
Tensor TopKPositions(const Tensor& x, int64_t count);

}  // namespace singa::ops
