#pragma once

#include "singa/core/tensor.h"

namespace singa::ops {

/// As singa::OneHot, but an id out of range is an InputError on the CPU, and gives NaN on a GPU.
Tensor OneHotOfIds(const Tensor& ids, int64_t entries);

}  // namespace singa::ops
