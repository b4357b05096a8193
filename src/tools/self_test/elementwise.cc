// Checks of the element-wise operations, and of the sums that broadcast sinks collect.

#include "ops/kernels/elementwise.h"

#include <cmath>

#include "ops/kernels/indexing.h"
#include "ops/runtime/update.h"
#include "tools/self_test/catalog.h"

namespace singa::self_test {
namespace {

using Shapes = std::vector<Shape>;

void Fill(Trial& trial, const Shape& shape) {
  trial.Begin("{}", shape);
  const Tensor y = trial.Output("y", shape).tensor;
  ops::Fill(y, 0.3F);
  ops::Fill(y.Slice(1, 1, 3), -7);
  trial.Keep("y", y);
}

/// In bf16 the source is wider than the sink, so this also checks the rounding.
void Copy(Trial& trial, const Shape& shape) {
  std::vector<float> values = trial.Values("x", shape.elements());
  for (float& value : values) value *= 1.1F;
  for (const Layout from : kLayouts) {
    for (const Layout to : kLayouts) {
      const Write write = from == Layout::kRowMajor ? Write::kOverwrite : Write::kAdd;
      trial.Begin("{} to {}, {}", NameOf(from), NameOf(to), NameOf(write));
      const Sink y = trial.Output("y", shape, write, {to});
      ops::Copy(trial.Upload("x", shape, values, {.layout = from, .wide = true}), y);
      trial.Keep("y", y.tensor);
    }
  }
}

void CopyViews(Trial& trial, const Shape& shape) {
  const auto copy = [&](const Tensor& x, Form form) {
    const Sink y = trial.Output("y", x.shape(), Write::kOverwrite, form);
    ops::Copy(x, y);
    trial.Keep("y", y.tensor);
  };
  trial.Begin("misaligned source");
  copy(trial.Input("x", shape, {.misaligned = true}), {.wide = true});
  trial.Begin("misaligned sink");
  copy(trial.Input("x", shape), {.misaligned = true});
  trial.Begin("transposed");
  copy(trial.Input("x", shape).Transpose(0, 2), {});
  trial.Begin("sliced");
  copy(trial.Input("x", shape).Slice(1, 1, 4), {.wide = true});
  trial.Begin("broadcast");
  copy(trial.Input("x", {shape[1], 1, 1}).Broadcast(shape), {Layout::kChannelsLast});
}

/// Into each channel, each sample, and one number.
void Sum(Trial& trial, const Shape& shape) {
  for (const Shape& to : {Shape{1, shape[1], 1, 1}, Shape{shape[0], 1, 1, 1}, Shape{1}}) {
    if (shape.elements() / to.elements() > 1 << 18) continue;  // Beyond what Rounding allows for.
    for (const Layout layout : kLayouts) {
      const Write write = layout == Layout::kRowMajor ? Write::kAdd : Write::kOverwrite;
      trial.Begin("from {} {}, {}", NameOf(layout), shape, NameOf(write));
      const Sink y = trial.Output("the sum", to, write, {.wide = write == Write::kOverwrite});
      ops::Copy(trial.Input("x", shape, {layout}, {-0.5, 1}), y);  // So that no sum is near 0.
      trial.Keep("the sum", y.tensor);
    }
  }
}

void Unary(Trial& trial, const Shape& shape, const ops::UnaryFormula& formula) {
  trial.Begin("{}", shape);
  const bool positive = std::holds_alternative<ops::SquareRoot>(formula) ||
                        std::holds_alternative<ops::Logarithm>(formula);
  const Tensor x = trial.Input("x", shape, {}, {positive ? 0.5F : -5, 5});
  const Tensor y = trial.Output("y", shape).tensor;
  ops::Unary(formula, x, y);
  trial.Keep("y", y);
  const Tensor dy = trial.Input("dy", shape);
  for (const Write write : kWrites) {
    const Sink dx = trial.Output("dx", shape, write);
    ops::UnaryBackward(formula, ops::ReadsOutput(formula) ? y : x, dy, dx);
    trial.Keep(fmt::format("dx, {}", NameOf(write)), dx.tensor);
  }
  ops::Unary(formula, x, x);
  trial.Keep("y, in place", x);
}

void Binary(Trial& trial, const Shape& shape, const ops::BinaryFormula& formula) {
  const Shape channels{1, shape[1], 1, 1};
  const Form form{Layout::kChannelsLast};
  const bool positive = std::holds_alternative<ops::Div>(formula) ||
                        std::holds_alternative<ops::Power>(formula) ||
                        std::holds_alternative<ops::PowerSlope>(formula);
  const float low = positive ? 0.5F : -0.5F;
  for (const Write write : kWrites) {
    for (const auto& [b, y] :
         {std::pair(shape, shape), std::pair(channels, shape), std::pair(shape, channels)}) {
      trial.Begin("a {}, b {}, {}", shape, b, NameOf(write));
      const Sink sink = trial.Output("y", y, write, form);
      ops::Binary(formula, trial.Input("a", shape, form, {low, 2}),
                  trial.Input("b", b, form, {low, 1}), sink);
      trial.Keep("y", sink.tensor);
    }
  }
}

void Standardize(Trial& trial, const Shape& shape) {
  const std::vector<float> values = trial.Values("x", shape.elements(), {0, 255});
  const std::vector<uint8_t> host(values.begin(), values.end());
  for (const Layout layout : kLayouts) {
    trial.Begin("{}", NameOf(layout));
    const Tensor bytes = Tensor::Empty(shape, trial.device(), DType::kUInt8);
    bytes.Upload(std::as_bytes(std::span(host)));
    const Tensor mean = trial.Input("mean", shape.Sample(), {.wide = true}, {100, 150});
    const Tensor deviation = trial.Input("deviation", shape.Sample(), {.wide = true}, {50, 70});
    for (const Tensor& x : {bytes, trial.Upload("x", shape, values, {.wide = true})}) {
      const Tensor y = trial.Output("y", shape, Write::kOverwrite, {layout}).tensor;
      ops::Standardize(x, mean, deviation, y);
      trial.Keep(x.dtype() == DType::kUInt8 ? "y from bytes" : "y from floats", y);
    }
  }
}

void Dropout(Trial& trial, const Shape& shape) {
  const std::array<int64_t, 2> now = {(int64_t{1} << 33) + 5, 3};
  const Tensor clock = Tensor::Empty({2}, trial.device(), DType::kInt64);
  clock.Upload(std::as_bytes(std::span(now)));
  for (const Layout layout : kLayouts) {
    for (const Write write : kWrites) {
      trial.Begin("{}, {}", NameOf(layout), NameOf(write));
      // Scaling by 4 is exact, so it does not matter whether it is fused with the addition.
      const float ratio = write == Write::kAdd ? 0.75F : 0.3F;
      const Sink y = trial.Output("y", shape, write, {layout});
      ops::Dropout({ratio, 0x123456789ABCDEF, clock}, trial.Input("x", shape, {layout}), y);
      trial.Keep("y", y.tensor);
    }
  }
}

void Index(Trial& trial, const Shape& shape) {
  trial.Begin("{}", shape);
  const Shape lanes{shape[0], shape[1], shape[2] * shape[3]};
  const Tensor x = trial.Input("x", lanes);
  const Tensor positions = trial.Output("the positions", {lanes[0], 1, lanes[2]}).tensor;
  const Tensor twice = positions.Broadcast({lanes[0], 2, lanes[2]});
  const Tensor y = trial.Output("y", twice.shape()).tensor;
  for (const ops::Extreme extreme : {ops::Extreme::kLargest, ops::Extreme::kSmallest}) {
    const char* const which = extreme == ops::Extreme::kLargest ? "largest" : "smallest";
    ops::FindExtremes(extreme, x, positions);
    ops::Gather(x, twice, y);
    ops::ScatterAdd(y, twice, x);
    trial.Keep(fmt::format("x, with its {} tripled", which), x);
  }
}

void SquaredNorm(Trial& trial, const Shape& shape) {
  trial.Begin("{}", shape);
  const Tensor norm = trial.Output("the norm", {1}).tensor;
  ops::SquaredNorm(trial.Input("x", shape), norm);
  trial.Keep("the norm", norm);
}

template <typename Work, typename... Arguments>
Trial::Body Over(const Shapes& shapes, Work work, Arguments... arguments) {
  return [=](Trial& trial) {
    for (const Shape& shape : shapes) work(trial, shape, arguments...);
  };
}

}  // namespace

void AddElementwiseChecks(Catalog& catalog) {
  constexpr Precisions kStorage = Precisions::kStorage;
  // One for the scalar kernels, and one for those that move packs.
  const Shapes small = {{3, 5, 7, 3}, {2, 8, 4, 8}};
  const Shapes large = {{12, 64, 56, 56}};
  const auto add = [&](const std::string& name, Precisions precisions, Limit limit, auto... work) {
    catalog.AgainstCpu(name, precisions, limit, Over(small, work...));
    if (catalog.large())
      catalog.AgainstCpu(name + ", large", precisions, limit, Over(large, work...));
  };
  add("Fill", kStorage, Exact, Fill);
  add("Copy", kStorage, Exact, Copy);
  catalog.AgainstCpu("Copy of views", kStorage, Exact, Over(small, CopyViews));
  add("Copy that sums", kStorage, Rounding, Sum);
  catalog.AgainstCpu("Copy that sums in slices", kStorage, Rounding,
                     Over({{2, 3, 67, 65}, {7, 40, 10, 10}}, Sum));

  add("Unary Relu", kStorage, Rounding, Unary, ops::Relu{});
  for (const auto& [name, formula] : std::vector<std::pair<std::string, ops::UnaryFormula>>{
           {"LeakyRelu", ops::LeakyRelu{0.2F}},
           {"Sigmoid", ops::Sigmoid{}},
           {"ScaledTanh", ops::ScaledTanh{1.7F, 0.6F}},
           {"Gelu", ops::Gelu{}},
           {"TanhGelu", ops::TanhGelu{}},
           {"Silu", ops::Silu{}},
           {"HardSigmoid", ops::HardSigmoid{}},
           {"HardSwish", ops::HardSwish{}},
           {"Softplus", ops::Softplus{}},
           {"Abs", ops::Abs{}},
           {"RoundedDown", ops::RoundedDown{}},
           {"Rounded", ops::Rounded{}},
           {"Clipped", ops::Clipped{-0.25F, 0.5F}},
           {"ErrorFunction", ops::ErrorFunction{}},
           {"ArcTangent", ops::ArcTangent{}},
           {"SquareRoot", ops::SquareRoot{}},
           {"Exponential", ops::Exponential{}},
           {"Logarithm", ops::Logarithm{}},
           {"Sinusoid", ops::Sinusoid{0.25F}}}) {
    catalog.AgainstCpu("Unary " + name, kStorage, Rounding, Over(small, Unary, formula));
  }
  add("Binary Times", kStorage, Rounding, Binary, ops::Times{});
  for (const auto& [name, formula] : std::vector<std::pair<std::string, ops::BinaryFormula>>{
           {"Plus", ops::Plus{}},
           {"ChainRule", ops::ChainRule{-1}},
           {"ScaledDifference", ops::ScaledDifference{0.3F}},
           {"HalfSquaredDifference", ops::HalfSquaredDifference{}},
           {"SquaredDifference", ops::SquaredDifference{}},
           {"AbsoluteDifference", ops::AbsoluteDifference{}},
           {"HuberError", ops::HuberError{0.5F}},
           {"HuberSlope", ops::HuberSlope{0.5F, 2}},
           {"LogisticError", ops::LogisticError{}},
           {"LogisticSlope", ops::LogisticSlope{2}},
           {"LogisticHit", ops::LogisticHit{}},
           {"Div", ops::Div{}},
           {"Power", ops::Power{}},
           {"PowerSlope", ops::PowerSlope{}},
           {"Bound", ops::Bound{true}},
           {"Comparison", ops::Comparison{1, 2, 3}},
           {"Remainder", ops::Remainder{}},
           {"Masked", ops::Masked{}}}) {
    catalog.AgainstCpu("Binary " + name, kStorage, Rounding, Over(small, Binary, formula));
  }

  add("Indexing", Precisions::kFloat32, Exact, Index);
  add("Standardize", kStorage, Rounding, Standardize);
  add("Dropout", kStorage, Exact, Dropout);
  add("SquaredNorm", Precisions::kFloat32, Rounding, SquaredNorm);
}

}  // namespace singa::self_test
