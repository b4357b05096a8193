#include <cmath>
#include <numbers>

#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"
#include "ops/layer_scope.h"
#include "ops/onnx/operators.h"

namespace singa::onnx {
namespace {

template <Tensor (*kFunction)(const Tensor&)>
Tensor OfOne(Step& s) {
  return kFunction(s[0]);
}

/// Before operator set 7, an attribute says at which axis the second operand starts.
template <Tensor (*kFunction)(const TensorOrNumber&, const TensorOrNumber&)>
Tensor OfAll(Step& s) {
  Tensor y = s[0];
  for (size_t i = 1; i < s.inputs.size(); ++i) {
    Shape shape = s.shape(i);
    while (s.node.Has("axis") && s.Axis(0) + shape.rank() < s.shape().rank()) shape.push_back(1);
    y = kFunction(y, Reshape(s[i], shape));
  }
  return y;
}

Tensor Power(Step& s) {
  const bool plain =
      s.IsKnown(1) && s.shape(1).elements() == 1 && s.shape(1).rank() <= s.shape().rank();
  if (plain && s.Reals(1).front() == 3) return s[0] * s[0] * s[0];
  return CutOff(s, plain ? Pow(s[0], s.Reals(1).front()) : OfAll<Pow>(s));
}

Tensor Modulo(Step& s) {
  const Tensor rest = ops::Fmod(s[0], s[1]);
  return s.node.Int("fmod", 0) != 0 ? rest : rest + Less(rest * s[1], 0) * s[1];
}

Tensor CastTo(Step& s, int64_t type) {
  Require(type != kStringType && type < 17, "singa lacks the element type number {}", type);
  s.outputs[0].type = type;
  if (type == kBoolType) return s.inputs[0].type == kBoolType ? s[0] : NotEqual(s[0], 0);
  return IsRealType(s.inputs[0].type) && !IsRealType(type) ? Truncate(s[0]) : s[0];
}

Tensor Clip(Step& s) {
  const auto bound = [&](const char* attribute, size_t input, float none) {
    return s.IsKnown(input) && s.shape(input).elements() == 1 ? s.Reals(input).front()
                                                              : s.node.Real(attribute, none);
  };
  Tensor y =
      ops::Map(ops::Clipped{bound("min", 1, -INFINITY),
                            s.Has(1) && !s.IsKnown(1) ? INFINITY : bound("max", 2, INFINITY)},
               s[0]);
  const bool varies = (s.Has(1) && !s.IsKnown(1)) || (s.Has(2) && !s.IsKnown(2));
  if (varies && s.Has(1)) y = Maximum(y, s[1]);
  return varies && s.Has(2) ? Minimum(y, s[2]) : y;
}

Tensor Leaky(const Tensor& x, const TensorOrNumber& slope) { return Relu(x) - Relu(-x) * slope; }
Tensor Elu(const Tensor& x, float alpha, float width = 1) {
  return Relu(x) + (Exp(ops::Map(ops::Clipped{-INFINITY, 0}, x) / width) - 1) * alpha;
}
Tensor ArcSine(const Tensor& x) { return Atan(x / Sqrt((1 - x) * (1 + x))); }

Tensor HardSigmoid(Step& s) {
  const float slope = s.node.Real("alpha", 0.2F);
  const float shift = s.node.Real("beta", 0.5F);
  if (std::fabs(6 * slope - 1) < 1e-6F && shift == 0.5F) return ops::Map(ops::HardSigmoid{}, s[0]);
  return ops::Map(ops::Clipped{0, 1}, s[0] * slope + shift);
}

/// Random numbers need a layer. Outside one, where only shapes and comparisons count, it gives 0.
Tensor Drawn(const Step& s, Tensor (*draw)(const Tensor&)) {
  return ops::FindCurrentLayer() != nullptr ? draw(s[0]) : s[0] * 0;
}

}  // namespace

Operators ElementwiseOperators() {
  using enum Operator::Result;
  // clang-format off
  return {
    {"Add", OfAll<Add>, kArithmetic},
    {"Sum", OfAll<Add>},
    {"Sub", OfAll<Subtract>, kArithmetic},
    {"Mul", OfAll<Multiply>, kArithmetic},
    {"Div", [](Step& s) { return CutOff(s, OfAll<Divide>(s)); }},
    {"Mean", [](Step& s) { return OfAll<Add>(s) / static_cast<double>(s.inputs.size()); }},
    {"Max", OfAll<Maximum>},
    {"Min", OfAll<Minimum>},
    {"Pow", Power, kArithmetic},
    {"Mod", Modulo},
    {"Clip", Clip},
    {"Equal", OfAll<Equal>, kBool},
    {"Less", OfAll<Less>, kBool},
    {"LessOrEqual", OfAll<LessEqual>, kBool},
    {"Greater", OfAll<Greater>, kBool},
    {"GreaterOrEqual", OfAll<GreaterEqual>, kBool},
    {"And", OfAll<Multiply>},
    {"Or", OfAll<Maximum>},
    {"Xor", OfAll<NotEqual>},
    {"Not", [](Step& s) { return 1 - s[0]; }},
    {"IsNaN", [](Step& s) { return NotEqual(s[0], s[0]); }, kBool},
    {"IsInf", [](Step& s) { return Equal(s[0], s.node.Int("detect_positive", 1) != 0 ? INFINITY : NAN) + Equal(s[0], s.node.Int("detect_negative", 1) != 0 ? -INFINITY : NAN); }, kBool},
    {"Where", [](Step& s) { s.outputs[0].type = s.Has(1) ? s.inputs[1].type : 0; return Where(s[0], s[1], s[2]); }},
    {"Cast", [](Step& s) { return CastTo(s, s.node.Int("to", kFloatType)); }, kArithmetic},
    {"CastLike", [](Step& s) { return CastTo(s, s.Has(1) ? s.inputs[1].type : kStringType); }, kArithmetic},
    {"Identity", [](Step& s) { return s[0]; }},

    {"Abs", OfOne<Abs>},
    {"Neg", [](Step& s) { return -s[0]; }},
    {"Sign", OfOne<Sign>},
    {"Floor", OfOne<Floor>},
    {"Ceil", [](Step& s) { return 0 - Floor(-s[0]); }},
    {"Round", OfOne<Round>},
    {"Reciprocal", [](Step& s) { return 1 / s[0]; }},
    {"Sqrt", OfOne<Sqrt>},
    {"Exp", OfOne<Exp>},
    {"Log", OfOne<Log>},
    {"Erf", OfOne<Erf>},
    {"Sin", OfOne<Sin>},
    {"Cos", OfOne<Cos>},
    {"Tan", [](Step& s) { return Sin(s[0]) / Cos(s[0]); }},
    {"Atan", OfOne<Atan>},
    {"Asin", [](Step& s) { return ArcSine(s[0]); }},
    {"Acos", [](Step& s) { return std::numbers::pi / 2 - ArcSine(s[0]); }},
    {"Tanh", OfOne<Tanh>},
    {"Sinh", [](Step& s) { return (Exp(s[0]) - Exp(-s[0])) / 2; }},
    {"Cosh", [](Step& s) { return (Exp(s[0]) + Exp(-s[0])) / 2; }},
    {"Asinh", [](Step& s) { return Sign(s[0]) * Log(Abs(s[0]) + Sqrt(s[0] * s[0] + 1)); }},
    {"Acosh", [](Step& s) { return Log(s[0] + Sqrt(s[0] * s[0] - 1)); }},
    {"Atanh", [](Step& s) { return Log((1 + s[0]) / (1 - s[0])) / 2; }},

    {"Relu", OfOne<Relu>},
    {"Sigmoid", OfOne<Sigmoid>},
    {"Softplus", OfOne<Softplus>},
    {"Softsign", [](Step& s) { return s[0] / (1 + Abs(s[0])); }},
    {"Mish", [](Step& s) { return s[0] * Tanh(Softplus(s[0])); }},
    {"Gelu", [](Step& s) { return s.node.Text("approximate", "none") == "tanh" ? ops::Map(ops::TanhGelu{}, s[0]) : Gelu(s[0]); }},
    {"Swish", [](Step& s) { return s.node.Has("alpha") ? s[0] * Sigmoid(s[0] * s.node.Real("alpha", 1)) : Silu(s[0]); }},
    {"HardSigmoid", HardSigmoid},
    {"HardSwish", [](Step& s) { return ops::Map(ops::HardSwish{}, s[0]); }},
    {"LeakyRelu", [](Step& s) { const float slope = s.node.Real("alpha", 0.01F); return slope > 0 ? ops::Map(ops::LeakyRelu{slope}, s[0]) : Leaky(s[0], slope); }},
    {"PRelu", [](Step& s) { return Leaky(s[0], s.opset < 7 && s.rank() > 1 && s.shape(1).rank() == 1 ? AlongAxis(s[1], 1, s.rank()) : s[1]); }},
    {"Elu", [](Step& s) { return Elu(s[0], s.node.Real("alpha", 1)); }},
    {"Celu", [](Step& s) { return Elu(s[0], s.node.Real("alpha", 1), s.node.Real("alpha", 1)); }},
    {"Selu", [](Step& s) { return Elu(s[0], s.node.Real("alpha", 1.6732632F)) * s.node.Real("gamma", 1.050701F); }},
    {"ThresholdedRelu", [](Step& s) { return Where(Greater(s[0], s.node.Real("alpha", 1)), s[0], 0); }},
    {"Shrink", [](Step& s) { return Where(Greater(Abs(s[0]), s.node.Real("lambd", 0.5F)), s[0] - Sign(s[0]) * s.node.Real("bias", 0), 0); }},

    {"RandomUniformLike", [](Step& s) { return Drawn(s, UniformLike) * (s.node.Real("high", 1) - s.node.Real("low", 0)) + s.node.Real("low", 0); }, kRandom},
    {"RandomNormalLike", [](Step& s) { return Drawn(s, NormalLike) * s.node.Real("scale", 1) + s.node.Real("mean", 0); }, kRandom},
  };
  // clang-format on
}

}  // namespace singa::onnx
