#pragma once

#include "ops/kernels/formulas.h"
#include "singa/core/tensor.h"

namespace singa::ops {

/// Returns the formula of each element.
Tensor Map(const UnaryFormula& formula, const Tensor& x);

}  // namespace singa::ops
