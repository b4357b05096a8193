#include "ops/eager/derivatives.h"

#include <algorithm>

#include "ops/kernels/elementwise.h"
#include "ops/kernels/matmul.h"
#include "ops/kernels/softmax.h"
#include "singa/ops/ops.h"

namespace singa::ops {
namespace {

/// Adds an element-wise gradient. Where none arrives none goes on, even if the slope is not finite,
/// so a branch that Where leaves out does no harm.
void Pass(const Derivation& at, const Tensor& gradient, const Sink& sink) {
  Binary(Masked{}, at.dy, gradient, sink);
}

/// The same for dy times a formula of both operands.
void AddSlope(const BinaryFormula& slope, const Derivation& at, const Sink& sink) {
  if (sink) Pass(at, at.dy * Compute(slope, at.dy.shape(), at.a, at.b), sink);
}

/// Adds p q. A transposed factor's gradient is the transposed product.
void AddProduct(const Tensor& p, const Tensor& q, const Sink& sink) {
  if (sink.tensor.IsDense()) {
    MatMul(p, q, sink);
  } else {
    MatMul(q.Transpose(), p.Transpose(), {sink.tensor.Transpose(), sink.write});
  }
}

// Each operation has a Need and a Rule. Those without a gradient take these two.
template <typename Operation>
Needs Need(const Operation& /*op*/, int /*operand*/) {
  return {};
}
template <typename Operation>
void Rule(const Operation& /*op*/, const Derivation& /*at*/) {}

constexpr Needs kNothing{.passes = true};
constexpr Needs kBoth{.passes = true, .a = true, .b = true};
constexpr Needs TheOther(int operand) { return {true, operand == 1, operand == 0}; }

Needs Need(const CopyOp& /*op*/, int /*operand*/) { return kNothing; }
void Rule(const CopyOp& /*op*/, const Derivation& at) { Copy(at.dy, at.da); }

Needs Need(const MatMulOp& /*op*/, int operand) { return TheOther(operand); }
void Rule(const MatMulOp& /*op*/, const Derivation& at) {
  if (at.da) AddProduct(at.dy, at.b.Transpose(), at.da);
  if (at.db) AddProduct(at.a.Transpose(), at.dy, at.db);
}

Needs Need(const SoftmaxOp& /*op*/, int /*operand*/) { return {.passes = true, .y = true}; }
void Rule(const SoftmaxOp& /*op*/, const Derivation& at) { SoftmaxBackward(at.y, at.dy, at.da); }

Needs Need(const GatherOp& /*op*/, int operand) { return {.passes = operand == 0, .b = true}; }
void Rule(const GatherOp& /*op*/, const Derivation& at) { ScatterAdd(at.dy, at.b, at.da.tensor); }

Needs Need(const UnaryFormula& op, int /*operand*/) {
  return {.passes = true, .a = !ReadsOutput(op), .y = ReadsOutput(op)};
}
void Rule(const UnaryFormula& op, const Derivation& at) {
  const Tensor& value = ReadsOutput(op) ? at.y : at.a;
  const Tensor gradient = NewResult(at.dy.shape(), at.dy.device());
  UnaryBackward(op, value, at.dy, {gradient});
  Pass(at, gradient, at.da);
}

Needs Need(const Plus& /*op*/, int /*operand*/) { return kNothing; }
void Rule(const Plus& /*op*/, const Derivation& at) {
  Copy(at.dy, at.da);
  Copy(at.dy, at.db);
}

Needs Need(const ScaledDifference& /*op*/, int /*operand*/) { return kNothing; }
void Rule(const ScaledDifference& op, const Derivation& at) {
  if (at.da) Binary(Times{}, at.dy, Full({}, op.scale, at.dy.device()), at.da);
  if (at.db) Binary(Times{}, at.dy, Full({}, -op.scale, at.dy.device()), at.db);
}

Needs Need(const Times& /*op*/, int operand) { return TheOther(operand); }
void Rule(const Times& /*op*/, const Derivation& at) {
  if (at.da) Pass(at, at.dy * at.b, at.da);
  if (at.db) Pass(at, at.dy * at.a, at.db);
}

Needs Need(const Div& /*op*/, int operand) {
  return {.passes = true, .b = true, .y = operand == 1};
}
void Rule(const Div& /*op*/, const Derivation& at) {
  const Tensor share = at.dy / at.b;
  Pass(at, share, at.da);
  if (at.db) Pass(at, -(share * at.y), at.db);
}

Needs Need(const Power& /*op*/, int operand) {
  return {.passes = true, .a = true, .b = operand == 0, .y = operand == 1};
}
void Rule(const Power& /*op*/, const Derivation& at) {
  AddSlope(PowerSlope{}, at, at.da);
  // At a base of 0 the power stays 0, though the logarithm is infinite.
  if (at.db) Pass(at, Where(at.a, at.dy * at.y * singa::Log(at.a), 0), at.db);
}

Needs Need(const Bound& /*op*/, int /*operand*/) { return kBoth; }
void Rule(const Bound& op, const Derivation& at) {
  const float if_less = op.larger ? 0 : 1;
  AddSlope(Comparison{if_less, 0.5, 1 - if_less}, at, at.da);
  AddSlope(Comparison{1 - if_less, 0.5, if_less}, at, at.db);
}

Needs Need(const Masked& /*op*/, int operand) { return {.passes = operand == 1, .a = true}; }
void Rule(const Masked& op, const Derivation& at) { Binary(op, at.a, at.dy, at.db); }

Needs Need(const BinaryFormula& op, int operand) {
  return std::visit([&](const auto& formula) { return Need(formula, operand); }, op);
}
void Rule(const BinaryFormula& op, const Derivation& at) {
  std::visit([&](const auto& formula) { Rule(formula, at); }, op);
}

}  // namespace

Needs NeedsOf(const Op& op, int operand) {
  return std::visit([&](const auto& each) { return Need(each, operand); }, op);
}

void Derive(const Op& op, const Derivation& at) {
  std::visit([&](const auto& each) { Rule(each, at); }, op);
}

}  // namespace singa::ops
