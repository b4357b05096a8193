#pragma once

#include <span>
#include <vector>

#include "singa/core/tensor.h"

namespace singa::ops {

/// For Layer::Define. Returns the consecutive parts of `x` that have those sizes along an axis.
std::vector<Tensor> Split(const Tensor& x, size_t axis, std::span<const int64_t> sizes);

}  // namespace singa::ops
