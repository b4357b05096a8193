#include "singa/ops/ops.h"

#include "core/check.h"
#include "ops/dispatch.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"

namespace singa {
namespace {

template <typename Op>
Tensor Compute(const Op& op, const Shape& shape, const Tensor& a, const Tensor& b = {}) {
  Tensor result = Tensor::Empty(shape, a.device());
  ops::Dispatch({op, a, b, {result}});
  return result;
}

Tensor Map(const ops::UnaryFormula& formula, const Tensor& x) {
  return Compute(formula, x.shape(), x);
}

Tensor Combine(const ops::BinaryFormula& formula, const Tensor& a, const Tensor& b) {
  return Compute(formula, ops::BroadcastShapes(a.shape(), b.shape()), a, b);
}

Tensor RowMajor(const Tensor& x) { return x.IsDense() ? x : Clone(x); }

Tensor Factor(const Tensor& x) { return x.Transpose().IsDense() ? x : RowMajor(x); }

}  // namespace

Tensor Full(const Shape& shape, float value, std::shared_ptr<Device> device) {
  Tensor result = Tensor::Empty(shape, std::move(device));
  ops::Dispatch({.op = ops::FillOp{value}, .result = {result}});
  return result;
}

Tensor Clone(const Tensor& x) { return Compute(ops::CopyOp{}, x.shape(), x); }

Tensor Add(const Tensor& a, const Tensor& b) { return Combine(ops::Plus{}, a, b); }
Tensor Subtract(const Tensor& a, const Tensor& b) { return Combine(ops::ScaledDifference{}, a, b); }
Tensor Multiply(const Tensor& a, const Tensor& b) { return Combine(ops::Times{}, a, b); }

Tensor Relu(const Tensor& x) { return Map(ops::Relu{}, x); }
Tensor Sigmoid(const Tensor& x) { return Map(ops::Sigmoid{}, x); }
Tensor Tanh(const Tensor& x) { return Map(ops::ScaledTanh{}, x); }

Tensor Sum(const Tensor& x, size_t axis) {
  Require(axis < x.shape().rank(), "cannot sum over axis {} of {}", axis, x.shape());
  Shape shape = x.shape();
  shape[axis] = 1;
  return Compute(ops::CopyOp{}, shape, x);
}

Tensor MatMul(const Tensor& a, const Tensor& b) {
  const Shape shape = ops::MatMulShape(a.shape(), b.shape());
  return Compute(ops::MatMulOp{}, shape, Factor(a), Factor(b));
}

Tensor Softmax(const Tensor& x) { return Compute(ops::SoftmaxOp{}, x.shape(), RowMajor(x)); }

void Store(const Tensor& x, const Sink& sink) {
  if (sink) ops::Dispatch({.op = ops::CopyOp{}, .a = x, .result = sink});
}

}  // namespace singa
