#include "ops/catalog.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "core/check.h"
#include "core/text.h"
#include "singa/ops/ops.h"

namespace singa::ops {

/// What a row of the catalog reads its arguments from. It notes which have been asked for.
class OpArguments {
 public:
  OpArguments(std::string_view op, std::span<const Tensor> operands, const OpAttributes& attributes)
      : op_(op), operands_(operands), attributes_(attributes) {}

  Tensor operator[](size_t index) {
    Require(index < operands_.size(), "{} takes at least {} sources and weights, and has {}", op_,
            index + 1, operands_.size());
    return Optional(index);
  }
  Tensor Optional(size_t index) {
    used_ = std::max(used_, index + 1);
    return index < operands_.size() ? operands_[index] : Tensor();
  }
  std::vector<Tensor> All() {
    used_ = operands_.size();
    return {operands_.begin(), operands_.end()};
  }
  /// Returns that operand if there is one, and otherwise the number in that attribute.
  TensorOrNumber OperandOr(size_t index, const std::string& name) {
    if (index < operands_.size()) return Optional(index);
    return Real(name);
  }

  float Real(const std::string& name, std::optional<double> fallback = {}) {
    return static_cast<float>(Values(name, 1, fallback).front());
  }
  int Integer(const std::string& name, std::optional<double> fallback = {}) {
    return Whole(name, Values(name, 1, fallback).front());
  }
  bool Flag(const std::string& name, bool fallback) {
    const int value = Integer(name, fallback ? 1 : 0);
    Require(value == 0 || value == 1, "the attribute {} is {}, and must be 0 or 1", name, value);
    return value == 1;
  }
  /// One value stands for both the height and the width.
  std::array<int64_t, 2> Sides(const std::string& name, std::optional<double> fallback = {}) {
    const std::vector<double> values = Values(name, 2, fallback);
    return {Whole(name, values.front()), Whole(name, values.back())};
  }
  Shape Integers(const std::string& name) {
    Shape sizes;
    for (const double value : Values(name, Shape::kMaxRank, {}))
      sizes.push_back(Whole(name, value));
    return sizes;
  }

  void RequireAllUsed() const {
    Require(operands_.size() <= used_, "{} takes at most {} sources and weights, and has {}", op_,
            used_, operands_.size());
    for (const auto& [name, values] : attributes_) {
      if (std::ranges::count(asked_, name) > 0) continue;
      Fail("{} has no attribute \"{}\"{}", op_, name,
           asked_.empty() ? "" : "; " + Suggest(name, asked_));
    }
  }

 private:
  const std::vector<double>* Find(const std::string& name) {
    if (std::ranges::count(asked_, name) == 0) asked_.push_back(name);
    const auto found = attributes_.find(name);
    return found != attributes_.end() ? &found->second : nullptr;
  }

  std::vector<double> Values(const std::string& name, size_t most, std::optional<double> fallback) {
    const std::vector<double>* const values = Find(name);
    if (values == nullptr && fallback) return {*fallback};
    if (values == nullptr) Fail("{} needs attribute {{ name: \"{}\" value: ... }}", op_, name);
    Require(!values->empty() && values->size() <= most,
            "the attribute {} has {} values, and takes {}{}", name, values->size(),
            most > 1 ? "1 to " : "", most);
    return *values;
  }

  static int Whole(const std::string& name, double value) {
    Require(std::fabs(value) < 0x1p31 && value == std::floor(value),
            "the attribute {} is {}, and must be a whole number", name, value);
    return static_cast<int>(value);
  }

  std::string_view op_;
  std::span<const Tensor> operands_;
  const OpAttributes& attributes_;
  size_t used_ = 0;
  std::vector<std::string> asked_;
};

namespace {

using Arguments = OpArguments;
using OperandKind = ExampleOperand::Kind;

template <Tensor (*kFunction)(const Tensor&)>
Tensor OfOne(Arguments& a) {
  return kFunction(a[0]);
}

template <Tensor (*kFunction)(const TensorOrNumber&, const TensorOrNumber&)>
Tensor OfTwo(Arguments& a) {
  return kFunction(a[0], a.OperandOr(1, "value"));
}

template <Tensor (*kFunction)(const Tensor&, int)>
Tensor AlongAxis(Arguments& a) {
  return kFunction(a[0], a.Integer("axis", -1));
}

template <Tensor (*kFunction)(const Tensor&, const PoolingOptions&)>
Tensor OverWindows(Arguments& a) {
  return kFunction(a[0], {a.Sides("kernel", 2), a.Sides("stride", 2), a.Sides("padding", 0),
                          a.Flag("ceil_mode", false), a.Flag("count_padding", true)});
}

std::vector<CatalogEntry> MakeCatalog() {
  const ExampleOperand x{{4, 3, 5}};
  const ExampleOperand row{{4, 1, 5}};
  const ExampleOperand positive{x.shape, OperandKind::kPositive};
  const ExampleOperand images{{4, 4, 7, 6}};
  const ExampleOperand tokens{{4, 5, 16}};
  const auto ids = [](const Shape& shape) { return ExampleOperand{shape, OperandKind::kIds}; };
  const auto weight = [](const Shape& shape) {
    return ExampleOperand{shape, OperandKind::kWeight};
  };
  const ExampleOperand statistic{{4}, OperandKind::kStatistic};
  const OpAttributes middle = {{"axis", {1}}};
  const OpAttributes overhang = {{"kernel", {3}}, {"padding", {1}}, {"ceil_mode", {1}}};
  // clang-format off
  return {
    {"Add", OfTwo<Add>, {x, row}},
    {"Subtract", OfTwo<Subtract>, {row, x}},
    {"Multiply", OfTwo<Multiply>, {images, weight({4, 1, 1})}},
    {"Divide", OfTwo<Divide>, {row, positive}},
    {"Pow", OfTwo<Pow>, {positive, row}},
    {"Pow", nullptr, {x}, {{"value", {3}}}},
    {"Maximum", OfTwo<Maximum>, {x, row}},
    {"Minimum", OfTwo<Minimum>, {x}, {{"value", {0.25}}}},
    {"Equal", OfTwo<Equal>, {ids({4, 5}), ids({4, 5})}},
    {"NotEqual", OfTwo<NotEqual>, {ids({4, 5}), ids({4, 5})}},
    {"Less", OfTwo<Less>, {ids({4, 5}), ids({4, 1})}},
    {"LessEqual", OfTwo<LessEqual>, {ids({4, 5}), ids({4, 1})}},
    {"Greater", OfTwo<Greater>, {ids({4, 5}), ids({4, 1})}},
    {"GreaterEqual", OfTwo<GreaterEqual>, {ids({4, 5}), ids({4, 1})}},
    {"Clamp", [](Arguments& a) { return Clamp(a[0], a.Real("low", -INFINITY), a.Real("high", INFINITY)); }, {x}, {{"low", {-0.5}}, {"high", {0.25}}}},
    {"Where", [](Arguments& a) { return Where(a[0], a[1], a.OperandOr(2, "value")); }, {ids({4, 3, 1}), x, row}},

    {"Clone", OfOne<Clone>, {images}},
    {"Detach", OfOne<Detach>, {x}},
    {"Abs", OfOne<singa::Abs>, {x}},
    {"Sign", OfOne<Sign>, {x}},
    {"Floor", OfOne<Floor>, {x}},
    {"Round", OfOne<Round>, {x}},
    {"Sqrt", OfOne<Sqrt>, {positive}},
    {"Exp", OfOne<singa::Exp>, {x}},
    {"Log", OfOne<singa::Log>, {positive}},
    {"Sin", OfOne<Sin>, {x}},
    {"Cos", OfOne<Cos>, {x}},
    {"Atan", OfOne<Atan>, {x}},
    {"Erf", OfOne<Erf>, {x}},
    {"Tanh", OfOne<Tanh>, {x}},
    {"Sigmoid", OfOne<singa::Sigmoid>, {x}},
    {"Relu", OfOne<singa::Relu>, {x}},
    {"Gelu", OfOne<singa::Gelu>, {x}},
    {"Silu", OfOne<singa::Silu>, {x}},
    {"Softplus", OfOne<singa::Softplus>, {x}},
    {"SwiGlu", [](Arguments& a) { return SwiGlu(a[0], a[1]); }, {x, x}},

    {"Sum", AlongAxis<Sum>, {images}, middle},
    {"Mean", AlongAxis<Mean>, {x}},
    {"Max", AlongAxis<Max>, {x}, middle},
    {"Min", AlongAxis<Min>, {x}},
    {"ArgMax", AlongAxis<ArgMax>, {x}, middle},
    {"ArgMin", AlongAxis<ArgMin>, {x}},
    {"Softmax", AlongAxis<singa::Softmax>, {images}, middle},
    {"LogSoftmax", AlongAxis<LogSoftmax>, {x}},

    {"Reshape", [](Arguments& a) { return Reshape(a[0], a.Integers("shape").Batch(a[0].shape()[0])); }, {images}, {{"shape", {-1, 6}}}},
    {"Transpose", [](Arguments& a) { return Transpose(a[0], a.Integer("a", -2), a.Integer("b", -1)); }, {x}},
    {"Permute", [](Arguments& a) { return Permute(a[0], a.Integers("order")); }, {images}, {{"order", {0, 2, 3, 1}}}},
    {"Slice", [](Arguments& a) { return Slice(a[0], a.Integer("axis"), a.Integer("begin"), a.Integer("end")); }, {images}, {{"axis", {2}}, {"begin", {1}}, {"end", {4}}}},
    {"Concat", [](Arguments& a) { return Concat(a.All(), a.Integer("axis", -1)); }, {x, row}, middle},
    {"Pad", [](Arguments& a) { return Pad(a[0], a.Integers("before"), a.Integers("after"), a.Real("value", 0)); }, {images}, {{"before", {0, 1, 0, 2}}, {"after", {0, 0, 3, 1}}, {"value", {0.5}}}},
    {"Gather", [](Arguments& a) { return singa::Gather(a[0], a.Integer("axis", -1), a[1]); }, {x, ids({4, 1, 2})}},
    {"Take", [](Arguments& a) { return Take(a[1], 0, a[0]); }, {ids({4, 2}), weight({3, 5})}},
    {"OneHot", [](Arguments& a) { return OneHot(a[0], a.Integer("classes")); }, {ids({4, 2})}, {{"classes", {2}}}},
    {"Embedding", [](Arguments& a) { return Embedding(a[0], a[1]); }, {ids({4, 2}), weight({3, 5})}},

    {"MatMul", [](Arguments& a) { return singa::MatMul(a[0], a[1]); }, {{{4, 2, 3, 5}}, {{4, 1, 5, 2}}}},
    {"MatMul", nullptr, {x, weight({5, 8})}},
    {"Linear", [](Arguments& a) { return singa::Linear(a[0], a[1], a.Optional(2)); }, {x, weight({8, 5}), weight({8})}},
    {"Convolution", [](Arguments& a) { return Convolution(a[0], a[1], a.Optional(2), {a.Sides("stride", 1), a.Sides("padding", 0), a.Sides("dilation", 1), a.Integer("groups", 1)}); }, {images, weight({6, 2, 3, 2}), weight({6})}, {{"stride", {2, 1}}, {"padding", {1}}, {"groups", {2}}}},
    {"ConvolutionTranspose", [](Arguments& a) { return ConvolutionTranspose(a[0], a[1], a.Optional(2), {a.Sides("stride", 1), a.Sides("padding", 0), a.Sides("dilation", 1), a.Integer("groups", 1), a.Sides("output_padding", 0)}); }, {images, weight({4, 3, 3, 2}), weight({6})}, {{"stride", {2, 3}}, {"padding", {1}}, {"dilation", {1, 2}}, {"groups", {2}}, {"output_padding", {1, 0}}}},
    {"ConvolutionTranspose", nullptr, {images, weight({4, 5, 2, 2})}, {{"stride", {2}}}},
    {"Resize", [](Arguments& a) { return Resize(a[0], a.Sides("size"), {a.Flag("nearest", false), a.Flag("align_corners", false)}); }, {images}, {{"size", {16, 4}}}},
    {"Resize", nullptr, {images}, {{"size", {3, 11}}, {"align_corners", {1}}}},
    {"Resize", nullptr, {images}, {{"size", {14, 4}}, {"nearest", {1}}}},
    {"GroupNorm", [](Arguments& a) { return GroupNorm(a[0], a.Integer("groups", 1), a[1], a.Optional(2), a.Real("epsilon", 1e-5)); }, {images, weight({4}), weight({4})}, {{"groups", {2}}}},
    {"MaxPool", OverWindows<MaxPool>, {images}, overhang},
    {"AveragePool", OverWindows<AveragePool>, {images}, overhang},
    {"BatchNorm", [](Arguments& a) { return BatchNorm(a[0], a[1], a[2], a[3], a[4], {a.Real("epsilon", 1e-5), a.Real("momentum", 0.1)}); }, {images, weight({4}), weight({4}), statistic, statistic}},
    {"LayerNorm", [](Arguments& a) { return singa::LayerNorm(a[0], a[1], a.Optional(2), a.Real("epsilon", 1e-5)); }, {x, weight({5}), weight({5})}},
    {"RmsNorm", [](Arguments& a) { return RmsNorm(a[0], a[1], a.Real("epsilon", 1e-5)); }, {x, weight({5})}},
    {"LocalResponseNorm", [](Arguments& a) { return LocalResponseNorm(a[0], a.Integer("size"), a.Real("alpha", 1e-4), a.Real("beta", 0.75), a.Real("k", 1)); }, {images}, {{"size", {3}}, {"alpha", {0.5}}}},
    {"Attention", [](Arguments& a) { return singa::Attention(a[0], a[1], a[2], {a.Integer("heads", 1), a.Flag("causal", false), a.Real("dropout", 0), a.Flag("bias", false) ? Tensor() : a.Optional(3), a.Integer("window", 0), a.Flag("bias", false) ? a[3] : Tensor()}); }, {tokens, tokens, tokens}, {{"heads", {2}}, {"causal", {1}}}},
    {"Attention", nullptr, {{{4, 2, 16}}, tokens, tokens, ids({4, 5})}, {{"causal", {1}}, {"dropout", {0.25}}}},
    {"Attention", nullptr, {tokens, {{4, 5, 8}}, {{4, 5, 8}}}, {{"heads", {4}}, {"causal", {1}}, {"window", {3}}}},
    {"Attention", nullptr, {tokens, tokens, tokens, ids({4, 2, 1, 5})}, {{"heads", {2}}, {"bias", {1}}}},
    {"Rope", [](Arguments& a) { return Rope(a[0], a[1]); }, {tokens, statistic}},
    {"CrossEntropy", [](Arguments& a) { return singa::CrossEntropy(a[0], a[1]); }, {x, ids({4, 3})}},
    {"DiceLoss", [](Arguments& a) { return DiceLoss(a[0], a[1]); }, {images, ids({4, 7, 6})}},

    {"Dropout", [](Arguments& a) { return singa::Dropout(a[0], a.Real("ratio", 0.5)); }, {images}},
    {"UniformLike", OfOne<UniformLike>, {x}},
    {"NormalLike", OfOne<NormalLike>, {x}},
  };
  // clang-format on
}

}  // namespace

Tensor CatalogEntry::Call(std::span<const Tensor> operands, const OpAttributes& attributes) const {
  OpArguments arguments(name, operands, attributes);
  Tensor result = FindOp(name).function(arguments);
  arguments.RequireAllUsed();
  return result;
}

std::span<const CatalogEntry> Catalog() {
  static const std::vector<CatalogEntry> catalog = MakeCatalog();
  return catalog;
}

const CatalogEntry& FindOp(std::string_view name) {
  std::vector<std::string> names;
  for (const CatalogEntry& entry : Catalog()) {
    if (entry.name == name) return entry;
    if (entry.function != nullptr) names.emplace_back(entry.name);
  }
  Fail("there is no op \"{}\"; {}", name, Suggest(name, names));
}

}  // namespace singa::ops
