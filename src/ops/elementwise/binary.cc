// The operations on pairs of elements, whose operands broadcast.

#include "ops/elementwise/binary.h"

#include "ops/apply.h"
#include "ops/elementwise/traits.h"
#include "ops/kernels/elementwise.h"
#include "ops/onnx/writer.h"
#include "singa/ops/ops.h"

namespace singa {
namespace ops {
namespace {

/// What the gradient of one operand is computed from, besides that of the result.
struct Needs {
  bool a = false, b = false, y = false;
  bool temporary = false;  ///< It takes a tensor of the result's shape.
};

/// The operands of one backward pass. Where no gradient arrives none goes on, even if the slope is
/// not finite, so a branch that Where leaves out does no harm.
struct Backprop {
  const Tensor &a, &b, &y, &dy;
  Sink da, db;
  Tensor temporary;

  /// Passes on dy times a formula of both operands.
  void PassSlope(const BinaryFormula& slope, const Sink& sink) const {
    if (!sink) return;
    Binary(slope, a, b, {temporary});
    Binary(ChainRule{}, dy, temporary, sink);
  }
};

// Each formula has these three functions.

Needs NeedsOf(const Plus& /*f*/, size_t /*operand*/) { return {}; }
void Derive(const Plus& /*f*/, const Backprop& at) {
  Copy(at.dy, at.da);
  Copy(at.dy, at.db);
}
std::string ExportFormula(const Plus& /*f*/, onnx::Writer& out) {
  return out.Add("Add", out.Inputs());
}

Needs NeedsOf(const ScaledDifference& /*f*/, size_t operand) { return {.temporary = operand == 1}; }
void Derive(const ScaledDifference& /*f*/, const Backprop& at) {
  Copy(at.dy, at.da);
  if (!at.db) return;
  const Tensor minus_one = at.temporary.Carve(0, {});
  Fill(minus_one, -1);
  Binary(Times{}, at.dy, minus_one, at.db);
}
std::string ExportFormula(const ScaledDifference& /*f*/, onnx::Writer& out) {
  return out.Add("Sub", out.Inputs());
}

Needs NeedsOf(const Times& /*f*/, size_t operand) { return {operand == 1, operand == 0}; }
void Derive(const Times& /*f*/, const Backprop& at) {
  Binary(ChainRule{}, at.dy, at.b, at.da);
  Binary(ChainRule{}, at.dy, at.a, at.db);
}
std::string ExportFormula(const Times& /*f*/, onnx::Writer& out) {
  return out.Add("Mul", out.Inputs());
}

Needs NeedsOf(const Div& /*f*/, size_t operand) {
  return {.b = true, .y = operand == 1, .temporary = true};
}
void Derive(const Div& /*f*/, const Backprop& at) {
  Binary(Div{}, at.dy, at.b, {at.temporary});
  Binary(Masked{}, at.dy, at.temporary, {at.temporary});
  Copy(at.temporary, at.da);
  Binary(ChainRule{-1}, at.temporary, at.y, at.db);
}
std::string ExportFormula(const Div& /*f*/, onnx::Writer& out) {
  return out.Add("Div", out.Inputs());
}

Needs NeedsOf(const Remainder& /*f*/, size_t operand) {
  return {.a = operand == 1, .b = operand == 1, .y = operand == 1, .temporary = operand == 1};
}
void Derive(const Remainder& /*f*/, const Backprop& at) {
  Copy(at.dy, at.da);
  if (!at.db) return;
  Binary(ScaledDifference{}, at.y, at.a, {at.temporary});
  Binary(Div{}, at.temporary, at.b, {at.temporary});
  Binary(ChainRule{}, at.dy, at.temporary, at.db);
}
std::string ExportFormula(const Remainder& /*f*/, onnx::Writer& out) {
  return out.Add("Mod", out.Inputs(), {{"fmod", int64_t{1}}});
}

Needs NeedsOf(const Power& /*f*/, size_t operand) {
  return {.a = true, .b = operand == 0, .y = operand == 1, .temporary = true};
}
void Derive(const Power& /*f*/, const Backprop& at) {
  at.PassSlope(PowerSlope{}, at.da);
  if (!at.db) return;
  Unary(Logarithm{}, at.a, at.temporary);
  Binary(Times{}, at.temporary, at.y, {at.temporary});
  // At a base of 0 the power stays 0, though the logarithm is infinite.
  Binary(Masked{}, at.a, at.temporary, {at.temporary});
  Binary(ChainRule{}, at.dy, at.temporary, at.db);
}
std::string ExportFormula(const Power& /*f*/, onnx::Writer& out) {
  return out.Add("Pow", out.Inputs());
}

Needs NeedsOf(const Bound& /*f*/, size_t /*operand*/) {
  return {.a = true, .b = true, .temporary = true};
}
void Derive(const Bound& f, const Backprop& at) {
  const float if_less = f.larger ? 0 : 1;
  at.PassSlope(Comparison{if_less, 0.5, 1 - if_less}, at.da);
  at.PassSlope(Comparison{1 - if_less, 0.5, if_less}, at.db);
}
std::string ExportFormula(const Bound& f, onnx::Writer& out) {
  return out.Add(f.larger ? "Max" : "Min", out.Inputs());
}

Needs NeedsOf(const Masked& /*f*/, size_t /*operand*/) { return {.a = true}; }
void Derive(const Masked& f, const Backprop& at) { Binary(f, at.a, at.dy, at.db); }
std::string ExportFormula(const Masked& f, onnx::Writer& out) {
  const std::string zero = out.Real(0);
  const std::string is_zero = out.Add("Equal", {out.Input(0), zero});
  return out.Add("Where", {is_zero, f.where ? zero : out.Input(1), f.where ? out.Input(1) : zero});
}

Needs NeedsOf(const Comparison& /*f*/, size_t /*operand*/) { return {}; }
void Derive(const Comparison& /*f*/, const Backprop& /*at*/) {}
std::string ExportFormula(const Comparison& f, onnx::Writer& out) {
  std::string result = out.Real(f.unordered);
  for (const auto& [type, value] :
       {std::pair("Less", f.less), {"Equal", f.equal}, {"Greater", f.greater}}) {
    if (value != f.unordered)
      result = out.Add("Where", {out.Add(type, out.Inputs()), out.Real(value), result});
  }
  return result;
}

template <typename Formula>
class BinaryOp final : public Op {
 public:
  explicit BinaryOp(const Formula& formula) : formula_(formula) {}

  OpTraits traits() const override { return ElementwiseTraits("Binary"); }
  bool PassesGradient(size_t input) const override {
    return !std::is_same_v<Formula, Comparison> && (input == 1 || !std::is_same_v<Formula, Masked>);
  }
  Epilogue AsEpilogue(const OpContext& context) const override {
    const bool adds = kAdds && context.input_shape(0) == context.input_shape(1);
    return adds ? Epilogue::kAdd : Epilogue::kNone;
  }

  OpMemory Prepare(const OpContext& context) override {
    OpMemory memory{.reads_inputs = 0, .reads_outputs = false};
    for (const size_t operand : {0, 1}) {
      const Needs needs = context.wants_grad(operand) ? NeedsOf(formula_, operand) : Needs();
      memory.reads_inputs |= InputBit(0, needs.a) | InputBit(1, needs.b);
      memory.reads_outputs = memory.reads_outputs || needs.y;
      if (needs.temporary) memory.scratch_bytes = context.output_shape().elements() * sizeof(float);
    }
    temporary_ = memory.scratch_bytes > 0;
    if (context.inputs[0].format.layout == context.outputs[0].format.layout ||
        !LayoutMatters(context.output_shape())) {
      memory.output = OpMemory::Output::kInPlace;
      if (kAdds) memory.grad_in_place = 0;
    }
    return memory;
  }
  void Forward(const OpContext& context) override {
    Binary(formula_, context.input(0), context.input(1), {context.output()});
  }
  void Backward(const OpContext& context) override {
    const Operand& y = context.outputs[0];
    Derive(formula_, {context.input(0), context.input(1), y.data, y.grad, context.input_grad(0),
                      context.input_grad(1),
                      temporary_ ? context.workspace.scratch.Carve(0, y.shape) : Tensor()});
  }
  onnx::Names Export(onnx::Writer& out) const override { return {ExportFormula(formula_, out)}; }

 private:
  static constexpr bool kAdds = std::is_same_v<Formula, Plus>;

  Formula formula_;
  bool temporary_ = false;
};

Tensor Beside(const TensorOrNumber& value, const Tensor& other) {
  return value.is_number ? Full({}, value.number, other.device()) : value.tensor;
}

template <typename Formula>
Tensor Combine(const Formula& formula, const TensorOrNumber& first, const TensorOrNumber& second) {
  Require(!first.is_number || !second.is_number, "one of two operands must be a tensor");
  const Tensor a = Beside(first, second.tensor);
  const Tensor b = Beside(second, a);
  Require(b.defined(), "the tensor is undefined");
  return Apply<BinaryOp<Formula>>({a, b}, BroadcastShapes(a.shape(), b.shape()), formula);
}

}  // namespace

Tensor Fmod(const Tensor& a, const Tensor& b) { return Combine(Remainder{}, a, b); }

}  // namespace ops

Tensor Add(const TensorOrNumber& a, const TensorOrNumber& b) {
  return ops::Combine(ops::Plus{}, a, b);
}
Tensor Subtract(const TensorOrNumber& a, const TensorOrNumber& b) {
  return ops::Combine(ops::ScaledDifference{}, a, b);
}
Tensor Multiply(const TensorOrNumber& a, const TensorOrNumber& b) {
  return ops::Combine(ops::Times{}, a, b);
}
Tensor Divide(const TensorOrNumber& a, const TensorOrNumber& b) {
  return ops::Combine(ops::Div{}, a, b);
}
Tensor Pow(const TensorOrNumber& base, const TensorOrNumber& exponent) {
  if (!base.is_number && exponent.is_number && exponent.number == 2) return base * base;
  return ops::Combine(ops::Power{}, base, exponent);
}
Tensor Maximum(const TensorOrNumber& a, const TensorOrNumber& b) {
  return ops::Combine(ops::Bound{.larger = true}, a, b);
}
Tensor Minimum(const TensorOrNumber& a, const TensorOrNumber& b) {
  return ops::Combine(ops::Bound{.larger = false}, a, b);
}
Tensor Clamp(const Tensor& x, const TensorOrNumber& low, const TensorOrNumber& high) {
  return Minimum(Maximum(x, low), high);
}

Tensor Sign(const Tensor& x) { return ops::Combine(ops::Comparison{-1, 0, 1, NAN}, x, 0); }
Tensor Equal(const TensorOrNumber& a, const TensorOrNumber& b) {
  return ops::Combine(ops::Comparison{.equal = 1}, a, b);
}
Tensor NotEqual(const TensorOrNumber& a, const TensorOrNumber& b) {
  return ops::Combine(ops::Comparison{.less = 1, .greater = 1, .unordered = 1}, a, b);
}
Tensor Less(const TensorOrNumber& a, const TensorOrNumber& b) {
  return ops::Combine(ops::Comparison{.less = 1}, a, b);
}
Tensor LessEqual(const TensorOrNumber& a, const TensorOrNumber& b) {
  return ops::Combine(ops::Comparison{.less = 1, .equal = 1}, a, b);
}
Tensor Greater(const TensorOrNumber& a, const TensorOrNumber& b) {
  return ops::Combine(ops::Comparison{.greater = 1}, a, b);
}
Tensor GreaterEqual(const TensorOrNumber& a, const TensorOrNumber& b) {
  return ops::Combine(ops::Comparison{.equal = 1, .greater = 1}, a, b);
}

Tensor Where(const Tensor& condition, const TensorOrNumber& a, const TensorOrNumber& b) {
  const Tensor chosen = ops::Combine(ops::Masked{.where = true}, condition, a);
  return chosen + ops::Combine(ops::Masked{.where = false}, condition, b);
}

}  // namespace singa
