#pragma once

#include "singa/core/tensor.h"

namespace singa::ops {

/// Returns what is left of a after dividing it by b, with the sign of a.
Tensor Fmod(const Tensor& a, const Tensor& b);

}  // namespace singa::ops
