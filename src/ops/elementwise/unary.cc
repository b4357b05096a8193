#include "ops/elementwise/unary.h"

#include <numbers>

#include "ops/apply.h"
#include "ops/elementwise/traits.h"
#include "ops/kernels/elementwise.h"
#include "ops/onnx/writer.h"
#include "singa/ops/ops.h"

namespace singa {
namespace ops {
namespace {

/// The ONNX form of each formula.
struct UnaryExporter {
  onnx::Writer& out;
  const std::string x = out.Input();

  std::string Plain(const char* type) const { return out.Add(type, {x}); }
  std::string Scaled(const std::string& y, float factor) const {
    return factor == 1 ? y : out.Add("Mul", {y, out.Real(factor)});
  }
  /// x (1 + curve) / 2
  std::string Gated(const std::string& curve) const {
    return Scaled(out.Add("Mul", {x, out.Add("Add", {curve, out.Real(1)})}), 0.5F);
  }

  std::string operator()(const Relu& /*f*/) const { return Plain("Relu"); }
  std::string operator()(const Sigmoid& /*f*/) const { return Plain("Sigmoid"); }
  std::string operator()(const Softplus& /*f*/) const { return Plain("Softplus"); }
  std::string operator()(const Abs& /*f*/) const { return Plain("Abs"); }
  std::string operator()(const RoundedDown& /*f*/) const { return Plain("Floor"); }
  std::string operator()(const Rounded& /*f*/) const { return Plain("Round"); }
  std::string operator()(const ErrorFunction& /*f*/) const { return Plain("Erf"); }
  std::string operator()(const ArcTangent& /*f*/) const { return Plain("Atan"); }
  std::string operator()(const Clipped& f) const {
    return out.Add("Clip", {x, out.Real(f.low), out.Real(f.high)});
  }
  std::string operator()(const SquareRoot& /*f*/) const { return Plain("Sqrt"); }
  std::string operator()(const Exponential& /*f*/) const { return Plain("Exp"); }
  std::string operator()(const Logarithm& /*f*/) const { return Plain("Log"); }
  std::string operator()(const Sinusoid& f) const { return Plain(f.lead == 0 ? "Sin" : "Cos"); }
  std::string operator()(const Silu& /*f*/) const { return out.Add("Mul", {x, Plain("Sigmoid")}); }
  std::string operator()(const HardSwish& /*f*/) const { return Plain("HardSwish"); }
  std::string operator()(const HardSigmoid& /*f*/) const {
    return out.Add("HardSigmoid", {x}, {{"alpha", 1.0F / 6}, {"beta", 0.5F}});
  }
  std::string operator()(const LeakyRelu& f) const {
    return out.Add("LeakyRelu", {x}, {{"alpha", f.slope}});
  }
  std::string operator()(const ScaledTanh& f) const {
    return Scaled(out.Add("Tanh", {Scaled(x, f.inner)}), f.outer);
  }
  std::string operator()(const Gelu& /*f*/) const {
    return Gated(out.Add("Erf", {out.Add("Div", {x, out.Real(std::numbers::sqrt2_v<float>)})}));
  }
  std::string operator()(const TanhGelu& /*f*/) const {
    constexpr float kSlope = std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
    const std::string cube = out.Add("Mul", {out.Add("Mul", {x, x}), x});
    return Gated(out.Add("Tanh", {Scaled(out.Add("Add", {x, Scaled(cube, 0.044715F)}), kSlope)}));
  }
};

class UnaryOp final : public Op {
 public:
  explicit UnaryOp(const UnaryFormula& formula) : formula_(formula) {}

  OpTraits traits() const override { return ElementwiseTraits("Unary"); }
  Epilogue AsEpilogue(const OpContext& context) const override {
    if (std::holds_alternative<TanhGelu>(formula_) && context.dtype() == DType::kBFloat16)
      return Epilogue::kTanhGelu;
    const auto* const clipped = std::get_if<Clipped>(&formula_);
    if (clipped != nullptr && clipped->low == 0 && clipped->high == 6) return Epilogue::kRelu6;
    return std::holds_alternative<Relu>(formula_) ? Epilogue::kRelu : Epilogue::kNone;
  }

  OpMemory Prepare(const OpContext& context) override {
    const bool reads_output = ReadsOutput(formula_);
    return {.reads_inputs = InputBit(0, !reads_output),
            .reads_outputs = reads_output,
            .output = OpMemory::Output::kInPlace,
            .grad_in_place = 0,
            .scratch_bytes = Repeats(context) ? context.output().bytes() : 0};
  }
  void Forward(const OpContext& context) override {
    Unary(formula_, context.input(), context.output());
  }
  void Backward(const OpContext& context) override {
    const Tensor& value = ReadsOutput(formula_) ? context.output() : context.input();
    if (!context.workspace.scratch.defined() || !repeats_) {
      UnaryBackward(formula_, value, context.output_grad(), context.input_grad());
      return;
    }
    const Tensor gradient = context.workspace.scratch.Carve(0, context.output_shape());
    UnaryBackward(formula_, value, context.output_grad(), {gradient});
    Copy(gradient, context.input_grad());
  }
  onnx::Names Export(onnx::Writer& out) const override {
    return {std::visit(UnaryExporter{out}, formula_)};
  }

 private:
  /// Returns whether the input is a view that repeats its elements, whose gradients must be summed.
  bool Repeats(const OpContext& context) {
    const Tensor& x = context.input();
    for (size_t axis = 0; x.defined() && axis < x.shape().rank(); ++axis)
      repeats_ = repeats_ || (context.backward && x.shape()[axis] > 1 && x.strides()[axis] == 0);
    return repeats_;
  }

  UnaryFormula formula_;
  bool repeats_ = false;
};

}  // namespace

Tensor Map(const UnaryFormula& formula, const Tensor& x) {
  return Apply<UnaryOp>({x}, x.shape(), formula);
}

}  // namespace ops

Tensor Abs(const Tensor& x) { return ops::Map(ops::Abs{}, x); }
Tensor Floor(const Tensor& x) { return ops::Map(ops::RoundedDown{}, x); }
Tensor Round(const Tensor& x) { return ops::Map(ops::Rounded{}, x); }
Tensor Erf(const Tensor& x) { return ops::Map(ops::ErrorFunction{}, x); }
Tensor Atan(const Tensor& x) { return ops::Map(ops::ArcTangent{}, x); }
Tensor Sqrt(const Tensor& x) { return ops::Map(ops::SquareRoot{}, x); }
Tensor Exp(const Tensor& x) { return ops::Map(ops::Exponential{}, x); }
Tensor Log(const Tensor& x) { return ops::Map(ops::Logarithm{}, x); }
Tensor Sin(const Tensor& x) { return ops::Map(ops::Sinusoid{}, x); }
Tensor Cos(const Tensor& x) { return ops::Map(ops::Sinusoid{.lead = 0.25}, x); }
Tensor Tanh(const Tensor& x) { return ops::Map(ops::ScaledTanh{}, x); }
Tensor Sigmoid(const Tensor& x) { return ops::Map(ops::Sigmoid{}, x); }
Tensor Relu(const Tensor& x) { return ops::Map(ops::Relu{}, x); }
Tensor Gelu(const Tensor& x) { return ops::Map(ops::Gelu{}, x); }
Tensor Silu(const Tensor& x) { return ops::Map(ops::Silu{}, x); }
Tensor Softplus(const Tensor& x) { return ops::Map(ops::Softplus{}, x); }

}  // namespace singa
