// Sums, products and the piecewise linear functions, as layers.

#include <algorithm>
#include <cmath>
#include <limits>

#include "onnx/net_draft.h"

namespace singa::onnx {
namespace {

Constant Number(float value) { return Constant::Of({}, {value}); }

Signal Line(NetDraft& net, const Signal& x, float scale, float shift) {
  return scale == 1 && shift == 0 ? x : net.Affine(x, Number(scale), Number(shift));
}

/// `x`, for a node that reads it twice or must leave the weights before it alone.
Signal Shared(Signal x) {
  x.exclusive = false;
  return x;
}

Signal Combine(NetDraft& net, LayerType type, const Signal& a, const Signal& b) {
  Require(a.shape.size() == b.shape.size(), "its inputs have {} and {} axes", a.shape.size() + 1,
          b.shape.size() + 1);
  const Ints shape = BroadcastShape(a.shape, b.shape);
  Require(shape == a.shape || shape == b.shape, "it would repeat both its inputs");
  if (a.shape == b.shape) return Viewed(net.Add(type, {a, net.MadeAs(b, a.made)}, a.made), shape);
  return net.Add(type, {net.MadeAs(a, a.shape), net.MadeAs(b, b.shape)}, shape);
}

/// That input, with the axes of one sample of `x`.
Constant OverSample(const Step& step, size_t index, const Signal& x) {
  Constant constant = Constant::Of(step.Fixed(index).shape, step.Fixed(index).ToFloats());
  const size_t rank = x.shape.size() + 1;
  // Before set 7, a node could say at which axis the shape starts.
  if (step.node.Has("axis") && step.opset < 7)
    constant.shape.resize(
        std::max(constant.shape.size(), rank - AxisOf(step.node.Int("axis", 0), rank)), 1);
  if (constant.shape.size() == rank) {
    Require(constant.shape.front() == 1, "its constant differs between the samples of a batch");
    constant.shape.erase(constant.shape.begin());
  }
  Require(BroadcastShape(constant.shape, x.shape) == x.shape,
          "its constant {} is larger than a sample {}", Describe(constant.shape),
          Describe(x.shape));
  return constant;
}

Signal WithConstant(const Step& step, size_t index) {
  const std::string& type = step.node.type;
  const Signal& x = step.In(1 - index);
  Constant constant = OverSample(step, index, x);
  Require(type != "Div" || index == 1, "it divides by a tensor that is not constant");
  for (float& value : constant.reals) {
    if (type == "Div") value = 1 / value;
    if (type == "Sub" && index == 1) value = -value;
  }
  if (type == "Mul" || type == "Div") return step.net.Affine(x, constant, Number(0));
  return step.net.Affine(x, Number(type == "Sub" && index == 0 ? -1 : 1), constant);
}

std::vector<Signal> Binary(const Step& step) {
  if (step.IsConstant(0) || step.IsConstant(1))
    return {WithConstant(step, step.IsConstant(0) ? 0 : 1)};
  const std::string& type = step.node.type;
  Require(type != "Div", "it divides by a tensor that is not constant");
  const Signal second = Line(step.net, Shared(step.In(1)), type == "Sub" ? -1 : 1, 0);
  return {Combine(step.net, type == "Mul" ? kMultiply : kAdd, step.In(0), second)};
}

std::vector<Signal> Sum(const Step& step) {
  Signal sum = step.In();
  for (size_t i = 1; i < step.signals.size(); ++i) sum = Combine(step.net, kAdd, sum, step.In(i));
  return {sum};
}

std::vector<Signal> Negate(const Step& step) { return {Line(step.net, step.In(), -1, 0)}; }

/// max(x, low) is low + relu(x - low), and min(x, high) is high - relu(high - x).
Signal Clamp(NetDraft& net, Signal x, float low, float high) {
  constexpr float kUnbounded = 1e30F;
  if (low > -kUnbounded) x = Line(net, net.Map(kReLU, Line(net, x, 1, -low)), 1, low);
  if (high < kUnbounded) x = Line(net, net.Map(kReLU, Line(net, x, -1, high)), -1, high);
  return x;
}

std::vector<Signal> Clip(const Step& step) {
  const auto bound = [&](size_t index, const char* attribute, float fallback) {
    return step.node.HasInput(index) ? step.Fixed(index).Scalar()
                                     : step.node.Get(attribute, fallback);
  };
  constexpr float kMost = std::numeric_limits<float>::max();
  const float low = bound(1, "min", -kMost);
  const float high = bound(2, "max", kMost);
  // Subtracting a bound rounds the values to its precision.
  const auto keeps_digits = [](float limit) {
    return std::fabs(limit) <= 128 || std::fabs(limit) >= 1e30F;
  };
  Require(keeps_digits(low) && keeps_digits(high), "its bounds {} and {} are not within 128 of 0",
          low, high);
  return {Clamp(step.net, Shared(step.In()), low, high)};
}

std::vector<Signal> HardSigmoid(const Step& step) {
  const Signal line =
      Line(step.net, Shared(step.In()), step.node.Get("alpha", 0.2F), step.node.Get("beta", 0.5F));
  return {Clamp(step.net, line, 0, 1)};
}

std::vector<Signal> HardSwish(const Step& step) {
  const Signal gate = Clamp(step.net, Line(step.net, Shared(step.In()), 1.0F / 6, 0.5F), 0, 1);
  return {Combine(step.net, kMultiply, gate, step.In())};
}

}  // namespace

void AddArithmeticConverters(Converters& converters) {
  for (const char* type : {"Add", "Sub", "Mul", "Div"}) converters[type] = Binary;
  converters.insert({{"Sum", Sum},
                     {"Neg", Negate},
                     {"Clip", Clip},
                     {"HardSigmoid", HardSigmoid},
                     {"HardSwish", HardSwish}});
}

}  // namespace singa::onnx
