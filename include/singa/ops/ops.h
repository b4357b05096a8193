#pragma once

// Operations on float tensors, on any device. singa derives the gradients of those that a layer's
// ComputeFeature calls on its own thread.
//
// Each returns a new row-major tensor, unless it says that it returns a view. Operands must be on
// one device, and may have any strides. A negative axis counts from the end. Any thread may call.
// A misfit throws InputError with the shapes, and a full pool OutOfMemoryError.

#include <utility>
#include <vector>

#include "singa/core/export.h"
#include "singa/core/tensor.h"

namespace singa {

/// An argument that is a tensor or a number. At least one of a call's must be a tensor.
struct TensorOrNumber {
  // NOLINTBEGIN(google-explicit-constructor): converting is its purpose.
  TensorOrNumber(Tensor value) : tensor(std::move(value)) {}
  TensorOrNumber(double value) : is_number(true), number(static_cast<float>(value)) {}
  // NOLINTEND(google-explicit-constructor)

  Tensor tensor;
  bool is_number = false;
  float number = 0;
};

// Making and storing

SINGA_API Tensor Full(const Shape& shape, float value, const std::shared_ptr<Device>& device);
/// A copy with storage of its own.
SINGA_API Tensor Clone(const Tensor& x);
/// A copy through which no gradient goes back.
SINGA_API Tensor Detach(const Tensor& x);
/// Writes `x`, broadcast, into an existing tensor, or its sum over the axes that the sink has
/// fewer of. This is how a result becomes a layer's output or gradient. An empty sink is skipped.
/// The two must be the same view or not overlap at all; Clone `x` first if they might.
SINGA_API void Store(const Tensor& x, const Sink& sink);

// Arithmetic. Shapes are aligned at their last axes, and axes of size 1 are repeated.

SINGA_API Tensor Add(const TensorOrNumber& a, const TensorOrNumber& b);
SINGA_API Tensor Subtract(const TensorOrNumber& a, const TensorOrNumber& b);
SINGA_API Tensor Multiply(const TensorOrNumber& a, const TensorOrNumber& b);
SINGA_API Tensor Divide(const TensorOrNumber& a, const TensorOrNumber& b);
SINGA_API Tensor Pow(const TensorOrNumber& base, const TensorOrNumber& exponent);
/// These two keep a NaN. At a tie, each operand gets half the gradient.
SINGA_API Tensor Maximum(const TensorOrNumber& a, const TensorOrNumber& b);
SINGA_API Tensor Minimum(const TensorOrNumber& a, const TensorOrNumber& b);
SINGA_API Tensor Clamp(const Tensor& x, const TensorOrNumber& low, const TensorOrNumber& high);

inline Tensor operator+(const TensorOrNumber& a, const TensorOrNumber& b) { return Add(a, b); }
inline Tensor operator-(const TensorOrNumber& a, const TensorOrNumber& b) { return Subtract(a, b); }
inline Tensor operator*(const TensorOrNumber& a, const TensorOrNumber& b) { return Multiply(a, b); }
inline Tensor operator/(const TensorOrNumber& a, const TensorOrNumber& b) { return Divide(a, b); }
inline Tensor operator-(const Tensor& x) { return Multiply(x, -1); }

// Functions of each element

SINGA_API Tensor Abs(const Tensor& x);
SINGA_API Tensor Sign(const Tensor& x);
SINGA_API Tensor Floor(const Tensor& x);
SINGA_API Tensor Sqrt(const Tensor& x);
SINGA_API Tensor Exp(const Tensor& x);
SINGA_API Tensor Log(const Tensor& x);
SINGA_API Tensor Sin(const Tensor& x);
SINGA_API Tensor Cos(const Tensor& x);
SINGA_API Tensor Tanh(const Tensor& x);
SINGA_API Tensor Sigmoid(const Tensor& x);
SINGA_API Tensor Relu(const Tensor& x);
SINGA_API Tensor Gelu(const Tensor& x);
SINGA_API Tensor Silu(const Tensor& x);
/// log(1 + exp(x)), without overflow.
SINGA_API Tensor Softplus(const Tensor& x);

// Comparisons give 1 or 0, and broadcast as arithmetic does.

SINGA_API Tensor Equal(const TensorOrNumber& a, const TensorOrNumber& b);
SINGA_API Tensor NotEqual(const TensorOrNumber& a, const TensorOrNumber& b);
SINGA_API Tensor Less(const TensorOrNumber& a, const TensorOrNumber& b);
SINGA_API Tensor LessEqual(const TensorOrNumber& a, const TensorOrNumber& b);
SINGA_API Tensor Greater(const TensorOrNumber& a, const TensorOrNumber& b);
SINGA_API Tensor GreaterEqual(const TensorOrNumber& a, const TensorOrNumber& b);
/// `a` where the condition is not 0, and `b` elsewhere. A NaN or an infinity that is not chosen
/// stays out of the result, and out of the gradients of the element-wise operations that made it.
SINGA_API Tensor Where(const Tensor& condition, const TensorOrNumber& a, const TensorOrNumber& b);

// Reductions. The axis stays, with size 1. Without one, the result is a scalar.

SINGA_API Tensor Sum(const Tensor& x);
SINGA_API Tensor Sum(const Tensor& x, int axis);
SINGA_API Tensor Mean(const Tensor& x);
SINGA_API Tensor Mean(const Tensor& x, int axis);
/// A NaN wins, and of equal elements the first, which alone gets the gradient.
SINGA_API Tensor Max(const Tensor& x);
SINGA_API Tensor Max(const Tensor& x, int axis);
SINGA_API Tensor Min(const Tensor& x);
SINGA_API Tensor Min(const Tensor& x, int axis);
/// The positions of those elements.
SINGA_API Tensor ArgMax(const Tensor& x, int axis);
SINGA_API Tensor ArgMin(const Tensor& x, int axis);

SINGA_API Tensor Softmax(const Tensor& x, int axis = -1);
SINGA_API Tensor LogSoftmax(const Tensor& x, int axis = -1);

/// [..., m, k] times [..., k, n]. The leading axes broadcast.
SINGA_API Tensor MatMul(const Tensor& a, const Tensor& b);

// Shapes

/// One size may be -1, for whatever is left. A view if `x` is row-major, and otherwise a copy.
SINGA_API Tensor Reshape(const Tensor& x, Shape shape);
/// A view with two axes exchanged.
SINGA_API Tensor Transpose(const Tensor& x, int a = -2, int b = -1);
/// A view of the positions [begin, end) of one axis.
SINGA_API Tensor Slice(const Tensor& x, int axis, int64_t begin, int64_t end);
SINGA_API Tensor Concat(const std::vector<Tensor>& parts, int axis);

// Indexing. Indices are floats that hold whole numbers, as labels do, so an indexed axis has at
// most 2^24 positions. One out of range is an InputError on the CPU, and gives NaN on a GPU.

/// For axis 1 of a matrix, result[i][j] = x[i][indices[i][j]]. `indices` has the rank of `x`, and
/// on every other axis its size or 1.
SINGA_API Tensor Gather(const Tensor& x, int axis, const Tensor& indices);
/// Whole slices, as an embedding takes rows of its table. The axes of `indices` replace `axis`.
SINGA_API Tensor Take(const Tensor& x, int axis, const Tensor& indices);
/// Adds a last axis of `classes`, which is all 0 for an index out of range.
SINGA_API Tensor OneHot(const Tensor& indices, int64_t classes);

}  // namespace singa
