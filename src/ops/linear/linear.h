#pragma once

#include "singa/core/tensor.h"

namespace singa::ops {

struct LinearOptions {
  bool transposed = false;  ///< Whether the weight is [in, out].
  bool flattens = false;    ///< Whether it takes each sample as one row, and not the last axis.
};

/// As singa::Linear.
Tensor Linear(const Tensor& x, const Tensor& weight, const Tensor& bias, LinearOptions options);

}  // namespace singa::ops
