#pragma once

#include "singa/core/tensor.h"

namespace singa::ops {

/// y = weight * (x - mean) / sqrt(variance + epsilon) + bias, along each row of row-major matrices.
/// On a GPU, x, y and their gradients may all be bfloat16.
struct LayerNorm {
  /// Any of them may be empty.
  struct Gradients {
    Sink x, weight, bias;
  };

  bool centred = true;  ///< Otherwise the mean is taken to be 0, which makes it RMS norm.
  float epsilon = 1e-5F;
  Tensor weight;
  Tensor bias;     ///< Optional.
  Tensor moments;  ///< [rows, 2], from Forward to Backward.

  void Forward(const Tensor& x, const Tensor& y) const;
  /// `scratch` is float32 in the shape of x. The gradient of x may be `dy`.
  void Backward(const Tensor& x, const Tensor& dy, const Gradients& gradients,
                const Tensor& scratch) const;
};

}  // namespace singa::ops
