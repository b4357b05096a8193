#pragma once

#include "singa/core/tensor.h"

namespace singa::ops {

/// y = weight * (x - mean) / sqrt(variance + epsilon) + bias, along each row of row-major matrices.
struct LayerNorm {
  bool centred = true;  ///< Otherwise the mean is taken to be 0, which makes it RMS norm.
  float epsilon = 1e-5F;
  Tensor weight;
  Tensor bias;     ///< Optional.
  Tensor moments;  ///< [rows, 2], from Forward to Backward.

  void Forward(const Tensor& x, const Tensor& y) const;
  /// `scratch` has the shape of x. `dx` may be `dy`, and any sink may be empty.
  void Backward(const Tensor& x, const Tensor& dy, const Sink& dx, const Sink& dweight,
                const Sink& dbias, const Tensor& scratch) const;
};

}  // namespace singa::ops
