#pragma once

#include "ops/kernels/elementwise.h"
#include "ops/kernels/matmul.h"
#include "ops/runtime/int8_weight.h"
#include "ops/runtime/workspace_allocator.h"

namespace singa::ops {

/// A row-major tensor as a matrix whose rows are its last axis. A matrix may have any pitch.
inline Tensor AsRows(const Tensor& x) {
  const int64_t width = x.shape()[x.shape().rank() - 1];
  return x.shape().rank() == 2 ? x : x.Reshape({x.size() / width, width});
}
inline Sink AsRows(const Sink& sink) { return sink ? Sink{AsRows(sink.tensor), sink.write} : sink; }

/// y = x W^T + b along the last axis of row-major tensors.
struct Affine {
  struct Gradients {
    Sink weight, bias;
  };

  /// Returns whether tensor cores need rows of so many outputs to be padded, as those of most
  /// vocabularies do.
  static bool NeedsPadding(int64_t outputs, DType dtype);
  /// Returns room for y or its gradient, as [rows, outputs] with any such padding between the rows.
  static Tensor TakeOutputs(WorkspaceAllocator& memory, int64_t rows, int64_t outputs, DType dtype);

  Tensor weight;               ///< [out, in]
  Tensor bias = {};            ///< Optional.
  bool transposed = false;     ///< Then the weight is [in, out].
  Int8Weight* int8 = nullptr;  ///< Null unless copies in 8 bits stand in for the weight.
  bool may_fuse = false;       ///< Whether the weight's product may find the bias's gradient too.

  /// As [out, in], however it is stored.
  Tensor matrix() const { return transposed ? weight.Transpose() : weight; }

  /// For an op's Prepare. It says whether the gradient of x will be wanted.
  void Reserve(bool input_gradient) const;

  void Forward(const Tensor& x, const Tensor& y, bool relu = false) const;
  /// The same followed by TanhGelu, whose input goes to `before` unless that is undefined.
  void ForwardWithGelu(const Tensor& x, const Tensor& y, const Tensor& before) const;
  /// Any sink may be empty.
  void Backward(const Tensor& x, const Tensor& dy, const Gradients& params, const Sink& dx) const;
};

}  // namespace singa::ops
