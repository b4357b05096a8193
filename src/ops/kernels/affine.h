#pragma once

#include "ops/kernels/elementwise.h"
#include "ops/kernels/matmul.h"
#include "ops/runtime/int8_weight.h"

namespace singa::ops {

/// A row-major tensor as a matrix whose rows are its last axis.
inline Tensor AsRows(const Tensor& x) {
  const int64_t width = x.shape()[x.shape().rank() - 1];
  return x.Reshape({x.size() / width, width});
}
inline Sink AsRows(const Sink& sink) { return sink ? Sink{AsRows(sink.tensor), sink.write} : sink; }

/// y = x W^T + b along the last axis of row-major tensors.
struct Affine {
  struct Gradients {
    Sink weight, bias;
  };

  Tensor weight;               ///< [out, in]
  Tensor bias = {};            ///< Optional.
  bool transposed = false;     ///< Then the weight is [in, out].
  Int8Weight* int8 = nullptr;  ///< Null unless copies in 8 bits stand in for the weight.

  /// As [out, in], however it is stored.
  Tensor matrix() const { return transposed ? weight.Transpose() : weight; }

  /// For an op's Prepare. It says whether the gradient of x will be wanted.
  void Reserve(bool input_gradient) const {
    if (int8 == nullptr) return;
    int8->Reserve(transposed ? 0 : 1);
    if (input_gradient) int8->Reserve(transposed ? 1 : 0);
  }

  void Forward(const Tensor& x, const Tensor& y, bool relu = false) const {
    const Factor factor =
        int8 != nullptr ? int8->FactorAlong(transposed ? 0 : 1) : matrix().Transpose();
    MatMul(AsRows(x), factor, {AsRows(y)}, {.bias = bias, .relu = relu});
  }

  /// Any sink may be empty.
  void Backward(const Tensor& x, const Tensor& dy, const Gradients& params, const Sink& dx) const {
    const Tensor rows = AsRows(dy);
    if (transposed) {
      MatMul(AsRows(x).Transpose(), rows, params.weight);
    } else {
      MatMul(rows.Transpose(), AsRows(x), params.weight);
    }
    Copy(rows, params.bias);
    if (dx)
      MatMul(rows, int8 != nullptr ? int8->FactorAlong(transposed ? 1 : 0) : matrix(), AsRows(dx));
  }
};

}  // namespace singa::ops
