#include "ops/linear/linear.h"
#include "ops/onnx/operators.h"

namespace singa::onnx {
namespace {

/// A vector counts as one row on the left, and as one column on the right.
Tensor MatrixProduct(Step& s) {
  const bool row = s.rank() == 1;
  const bool column = s.shape(1).rank() == 1;
  const Tensor y =
      MatMul(row ? Reshape(s[0], {1, -1}) : s[0], column ? Reshape(s[1], {-1, 1}) : s[1]);
  Ints shape = SizesOf(y.shape());
  if (row) shape.erase(shape.end() - 2);
  if (column) shape.pop_back();
  return Reshape(y, ShapeOf(shape));
}

/// Its first operand may have more than two axes, for a MatMul that has been joined with its bias.
Tensor Gemm(Step& s) {
  const float alpha = s.node.Real("alpha", 1);
  const float beta = s.node.Real("beta", 1);
  const bool transposed = s.node.Int("transB", 0) == 0;
  const bool bias =
      s.Has(2) && alpha == 1 && beta == 1 && s.shape(2) == Shape{s.shape(1)[transposed ? 1 : 0]};
  Tensor y = ops::Linear(s.node.Int("transA", 0) != 0 ? Transpose(s[0]) : s[0], s[1],
                         bias ? s[2] : Tensor(), {transposed});
  if (alpha != 1) y = y * alpha;
  return s.Has(2) && !bias ? y + s[2] * beta : y;
}

/// Only a batch norm that has become a kBatchNorm follows the statistics of further training.
Tensor BatchNormalization(Step& s) {
  s.Refuse("training_mode");
  const auto channels = [&](const Tensor& x) {
    return x.shape().rank() == 1 ? AlongAxis(x, s.AxisAt(1), s.rank()) : x;
  };
  const Tensor scale = s[1] / Sqrt(s[4] + s.node.Real("epsilon", 1e-5F));
  return (s[0] - channels(s[3])) * channels(scale) + channels(s[2]);
}

Tensor NormalizeFeatures(Step& s, bool centred) {
  const float epsilon = s.node.Real("epsilon", 1e-5F);
  const Shape features(std::span(s.shape().begin() + s.Axis(-1), s.shape().end()));
  const auto flat = [&](size_t input) {
    if (!s.Has(input)) return input == 1 ? Full({features.elements()}, 1, s.device) : Tensor();
    return Reshape(
        s[input].size() == features.elements() ? s[input] : ops::Expand(s[input], features), {-1});
  };
  const Tensor x =
      features.rank() == 1 && s.rank() > 1 ? s[0] : Reshape(s[0], {-1, features.elements()});
  Shape each = ops::Leading(s.shape(), s.Axis(-1));
  while (each.rank() < s.shape().rank()) each.push_back(1);
  if (s.Wants(1)) s.outputs[1].tensor = Reshape(Mean(x, -1), each);
  if (s.Wants(2))
    s.outputs[2].tensor = Reshape(1 / Sqrt(Mean(Pow(x - Mean(x, -1), 2), -1) + epsilon), each);
  return Reshape(centred ? LayerNorm(x, flat(1), flat(2), epsilon) : RmsNorm(x, flat(1), epsilon),
                 s.shape());
}

/// Operator set 18 has a weight for each group, and later ones for each channel.
Tensor NormalizeGroups(const Step& s, int64_t groups) {
  const auto by_channel = [&](const Tensor& x) {
    const int64_t each = s.shape()[1] / std::max<int64_t>(x.size(), 1);
    return Reshape(ops::Expand(Reshape(x, {-1, 1}), {x.size(), each}), {-1});
  };
  return GroupNorm(s[0], groups, by_channel(s[1]), by_channel(s[2]), s.node.Real("epsilon", 1e-5F));
}

Tensor Undropped(Step& s) {
  Require(!s.Has(2) || s.Reals(2) == Floats{0} || (s.Has(1) && s.Reals(1) == Floats{0}),
          "it drops at random when it predicts; export the net in evaluation mode");
  if (s.Wants(1)) s.outputs[1] = {Full(s.shape(), 1, s.device), kBoolType, s.outputs[1].known};
  return s[0];
}

}  // namespace

Operators NeuronOperators() {
  // clang-format off
  return {
    {"MatMul", MatrixProduct},
    {"Gemm", Gemm},
    {"BatchNormalization", BatchNormalization},
    {"LayerNormalization", [](Step& s) { return NormalizeFeatures(s, true); }},
    {"RMSNormalization", [](Step& s) { return NormalizeFeatures(s, false); }},
    {"InstanceNormalization", [](Step& s) { return NormalizeGroups(s, s.shape()[s.AxisAt(1)]); }},
    {"GroupNormalization", [](Step& s) { return NormalizeGroups(s, s.node.Int("num_groups", 0)); }},
    {"LRN", [](Step& s) { return LocalResponseNorm(s[0], s.node.Int("size", 0), s.node.Real("alpha", 1e-4F), s.node.Real("beta", 0.75F), s.node.Real("bias", 1)); }},
    {"Dropout", Undropped},
  };
  // clang-format on
}

}  // namespace singa::onnx
