// The public operations that treat each element by itself.

#include "core/check.h"
#include "ops/eager/dispatch.h"
#include "ops/kernels/elementwise.h"
#include "singa/ops/ops.h"

namespace singa {
namespace {

Tensor Map(const ops::UnaryFormula& formula, const Tensor& x) {
  return ops::Compute(formula, x.shape(), x);
}

Tensor Beside(const TensorOrNumber& value, const Tensor& other) {
  return value.is_number ? Full({}, value.number, other.device()) : value.tensor;
}

Tensor Combine(const ops::BinaryFormula& formula, const TensorOrNumber& first,
               const TensorOrNumber& second) {
  Require(!first.is_number || !second.is_number, "one of two operands must be a tensor");
  const Tensor a = Beside(first, second.tensor);
  const Tensor b = Beside(second, a);
  return ops::Compute(formula, ops::BroadcastShapes(a.shape(), b.shape()), a, b);
}

}  // namespace

Tensor Full(const Shape& shape, float value, const std::shared_ptr<Device>& device) {
  Tensor result = ops::NewResult(shape, device);
  ops::Dispatch({.op = ops::FillOp{value}, .result = {result}});
  return result;
}

Tensor Clone(const Tensor& x) { return ops::Compute(ops::CopyOp{}, x.shape(), x); }
Tensor Detach(const Tensor& x) { return ops::Compute(ops::DetachOp{}, x.shape(), x); }

void Store(const Tensor& x, const Sink& sink) {
  if (sink) ops::Dispatch({.op = ops::CopyOp{}, .a = x, .result = sink, .fresh = false});
}

Tensor Add(const TensorOrNumber& a, const TensorOrNumber& b) { return Combine(ops::Plus{}, a, b); }
Tensor Subtract(const TensorOrNumber& a, const TensorOrNumber& b) {
  return Combine(ops::ScaledDifference{}, a, b);
}
Tensor Multiply(const TensorOrNumber& a, const TensorOrNumber& b) {
  return Combine(ops::Times{}, a, b);
}
Tensor Divide(const TensorOrNumber& a, const TensorOrNumber& b) {
  return Combine(ops::Div{}, a, b);
}
Tensor Pow(const TensorOrNumber& base, const TensorOrNumber& exponent) {
  if (!base.is_number && exponent.is_number && exponent.number == 2) return base * base;
  return Combine(ops::Power{}, base, exponent);
}
Tensor Maximum(const TensorOrNumber& a, const TensorOrNumber& b) {
  return Combine(ops::Bound{.larger = true}, a, b);
}
Tensor Minimum(const TensorOrNumber& a, const TensorOrNumber& b) {
  return Combine(ops::Bound{.larger = false}, a, b);
}
Tensor Clamp(const Tensor& x, const TensorOrNumber& low, const TensorOrNumber& high) {
  return Minimum(Maximum(x, low), high);
}

Tensor Abs(const Tensor& x) { return Map(ops::Abs{}, x); }
Tensor Sign(const Tensor& x) { return Combine(ops::Comparison{-1, 0, 1, NAN}, x, 0); }
Tensor Floor(const Tensor& x) { return Map(ops::RoundedDown{}, x); }
Tensor Sqrt(const Tensor& x) { return Map(ops::SquareRoot{}, x); }
Tensor Exp(const Tensor& x) { return Map(ops::Exponential{}, x); }
Tensor Log(const Tensor& x) { return Map(ops::Logarithm{}, x); }
Tensor Sin(const Tensor& x) { return Map(ops::Sinusoid{}, x); }
Tensor Cos(const Tensor& x) { return Map(ops::Sinusoid{.lead = 0.25}, x); }
Tensor Tanh(const Tensor& x) { return Map(ops::ScaledTanh{}, x); }
Tensor Sigmoid(const Tensor& x) { return Map(ops::Sigmoid{}, x); }
Tensor Relu(const Tensor& x) { return Map(ops::Relu{}, x); }
Tensor Gelu(const Tensor& x) { return Map(ops::Gelu{}, x); }
Tensor Silu(const Tensor& x) { return Map(ops::Silu{}, x); }
Tensor Softplus(const Tensor& x) { return Map(ops::Softplus{}, x); }

Tensor Equal(const TensorOrNumber& a, const TensorOrNumber& b) {
  return Combine(ops::Comparison{.equal = 1}, a, b);
}
Tensor NotEqual(const TensorOrNumber& a, const TensorOrNumber& b) {
  return Combine(ops::Comparison{.less = 1, .greater = 1, .unordered = 1}, a, b);
}
Tensor Less(const TensorOrNumber& a, const TensorOrNumber& b) {
  return Combine(ops::Comparison{.less = 1}, a, b);
}
Tensor LessEqual(const TensorOrNumber& a, const TensorOrNumber& b) {
  return Combine(ops::Comparison{.less = 1, .equal = 1}, a, b);
}
Tensor Greater(const TensorOrNumber& a, const TensorOrNumber& b) {
  return Combine(ops::Comparison{.greater = 1}, a, b);
}
Tensor GreaterEqual(const TensorOrNumber& a, const TensorOrNumber& b) {
  return Combine(ops::Comparison{.equal = 1, .greater = 1}, a, b);
}

Tensor Where(const Tensor& condition, const TensorOrNumber& a, const TensorOrNumber& b) {
  const Tensor chosen = Combine(ops::Masked{.where = true}, condition, a);
  return chosen + Combine(ops::Masked{.where = false}, condition, b);
}

}  // namespace singa
