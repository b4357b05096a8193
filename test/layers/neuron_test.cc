// The layers without a window or statistics.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "layers/layer_check.h"
#include "singa/net/registry.h"
#include "singa/ops/ops.h"

namespace singa::test {
namespace {

using NeuronTest = LayerTest;
SINGA_ON_EVERY_DEVICE(NeuronTest);

/// Three threads get a part each.
Shape Large() { return {3, 7, 41, 59}; }

Shape Flat(const Shape& shape) { return {shape[0], shape.Sample().elements()}; }

/// The element of `x` that broadcasting puts at position `index` of `whole`.
double Broadcast(const Array& x, const Shape& whole, int64_t index) {
  int64_t offset = 0;
  int64_t stride = 1;
  for (size_t axis = whole.rank(); axis-- > 0; index /= whole[axis]) {
    offset += index % whole[axis] % x.shape[axis] * stride;
    stride *= x.shape[axis];
  }
  return x.values[offset];
}

LayerCase Arithmetic(bool add, const Shape& whole, const std::vector<Shape>& sources,
                     const std::vector<size_t>& reads) {
  LayerCase layer{add ? "type: kAdd" : "type: kMultiply", sources, [=](const Arguments& args) {
                    Array y{whole, Values(whole.elements(), add ? 0 : 1)};
                    for (const size_t read : reads) {
                      for (int64_t i = 0; i < std::ssize(y.values); ++i) {
                        const double x = Broadcast(args[read], whole, i);
                        y.values[i] = add ? y.values[i] + x : y.values[i] * x;
                      }
                    }
                    return y;
                  }};
  for (const size_t read : reads) layer.reads.push_back(fmt::format("x{}", read));
  return layer;
}

Array Concatenate(const Arguments& parts, size_t axis) {
  Array y{parts[0].shape, {}};
  y.shape[axis] = 0;
  for (const Array& part : parts) y.shape[axis] += part.shape[axis];
  int64_t outer = 1;
  for (size_t i = 0; i < axis; ++i) outer *= y.shape[i];
  for (int64_t i = 0; i < outer; ++i) {
    for (const Array& part : parts) {
      const int64_t run = part.shape.elements() / outer;
      y.values.insert(y.values.end(), part.values.begin() + i * run,
                      part.values.begin() + (i + 1) * run);
    }
  }
  return y;
}

LayerCase InnerProduct(const Shape& input, int64_t outputs, bool transpose, bool bias) {
  return {fmt::format("type: kInnerProduct innerproduct_conf {{ num_output: {} transpose: {} "
                      "bias_term: {} }}",
                      outputs, transpose, bias),
          {input},
          [=](const Arguments& args) {
            const int64_t inputs = Flat(input)[1];
            EXPECT_EQ(args[1].shape, (transpose ? Shape{inputs, outputs} : Shape{outputs, inputs}));
            Array y{{input[0], outputs}};
            for (int64_t i = 0; i < std::ssize(y.values); ++i) {
              const int64_t j = i % outputs;
              y.values[i] = bias ? args[2].values[j] : 0;
              for (int64_t k = 0; k < inputs; ++k) {
                y.values[i] += args[0].values[i / outputs * inputs + k] *
                               args[1].values[transpose ? k * outputs + j : j * inputs + k];
              }
            }
            return y;
          }};
}

/// y = x, with a gradient that is 2% too large.
class WrongLayer final : public Layer {
 public:
  void Setup(const LayerProto& /*proto*/, Sources /*srclayers*/) override {
    DeclareOutput(input_shape());
  }
  void ComputeFeature(bool /*training*/, Sources /*srclayers*/) override {
    Store(input(), {output()});
  }
  void ComputeGradient(Sources /*srclayers*/) override {
    Store(Multiply(output_grad(), Full({}, 1.02F, device())), input_grad());
  }
};
SINGA_REGISTER_AS(WrongLayer, "Wrong");

TEST_P(NeuronTest, TheCheckerCatchesAWrongGradient) {
  const auto net =
      Build(Source("x", {2, 3}) + "layer { user_type: 'Wrong' } layer { user_type: 'Dot' }");
  const testing::AssertionResult result = MatchesFiniteDifferences(*net);
  EXPECT_FALSE(result);
  EXPECT_TRUE(Contains(result.message(), "the gradient of x.value"));
}

TEST_P(NeuronTest, TheCheckerStepsAroundKinksButNotAroundEverything) {
  const auto net = Build(Source("x", {1, 5}) + "layer { type: kReLU } layer { user_type: 'Dot' }");
  Assign(ParamOf(*net, "x.value").data(), {0, 1e-4, 0.5, -0.5, 1});
  EXPECT_TRUE(MatchesFiniteDifferences(*net));
  Assign(ParamOf(*net, "x.value").data(), Values(5, 0));
  EXPECT_FALSE(MatchesFiniteDifferences(*net));
}

TEST_P(NeuronTest, Activations) {
  const std::map<std::string, double (*)(double)> formulas = {
      {"kReLU", [](double x) { return std::max(x, 0.0); }},
      {"kReLU relu_conf { negative_slope: 0.2 }", [](double x) { return x > 0 ? x : 0.2 * x; }},
      {"kLeakyReLU", [](double x) { return x > 0 ? x : 0.01 * x; }},
      {"kLeakyReLU relu_conf { negative_slope: 3 }", [](double x) { return x > 0 ? x : 3 * x; }},
      {"kSigmoid", [](double x) { return 1 / (1 + std::exp(-x)); }},
      {"kTanh", [](double x) { return std::tanh(x); }},
      {"kSTanh", [](double x) { return 1.7159047 * std::tanh(x * 2 / 3); }},
      {"kGELU", [](double x) { return x * (1 + std::erf(x / std::numbers::sqrt2)) / 2; }},
      {"kGELU gelu_conf { approximate: true }",
       [](double x) {
         const double u = std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x);
         return x * (1 + std::tanh(u)) / 2;
       }},
      {"kReLU6", [](double x) { return std::clamp(x, 0.0, 6.0); }},
      {"kHardSigmoid", [](double x) { return std::clamp(x / 6 + 0.5, 0.0, 1.0); }},
      {"kHardSwish", [](double x) { return x * std::clamp(x / 6 + 0.5, 0.0, 1.0); }},
      {"kSiLU", [](double x) { return x / (1 + std::exp(-x)); }}};
  for (const auto& entry : formulas) {
    const auto reference = [formula = entry.second](const Arguments& args) {
      Array y = args[0];
      std::ranges::transform(y.values, y.values.begin(), formula);
      return y;
    };
    LayerCase layer{"type: " + entry.first, {{Draw(2, 4), Draw(9, 40)}}, reference};
    layer.spread = 4;
    ExpectCorrect(layer);
    layer.sources = {entry.first == "kGELU" ? Large() : Shape{2, Draw(2, 9), Draw(2, 5), 3}};
    ExpectCorrect(layer);
    layer.spread = 200;  // Far into saturation.
    layer.sources = {{4, 100}};
    if (entry.first.find("LU") != std::string::npos) ExpectCorrect(layer);
  }
}

TEST_P(NeuronTest, Softmax) {
  const auto reference = [](const Arguments& args) {
    Array y{Flat(args[0].shape), args[0].values};
    for (int64_t row = 0; row < y.shape[0]; ++row) {
      const std::span values(&y.values[row * y.shape[1]], y.shape[1]);
      double sum = 0;
      for (const double x : values) sum += std::exp(x);
      for (double& x : values) x = std::exp(x) / sum;
    }
    return y;
  };
  for (const Shape& shape : {Shape{3, 1}, Shape{4, 5}, Shape{2, 3, 2, 4}, Shape{801, 43}}) {
    ExpectCorrect(
        {.conf = "type: kSoftmax", .sources = {shape}, .reference = reference, .spread = 4});
  }
}

TEST_P(NeuronTest, InnerProduct) {
  for (int trial = 0; trial < 16; ++trial) {
    const Shape input = trial % 4 == 0 ? Shape{Draw(1, 4), Draw(1, 4), Draw(1, 4), Draw(1, 4)}
                                       : Shape{Draw(1, 9), Draw(1, 40)};
    ExpectCorrect(InnerProduct(input, Draw(1, 20), trial % 2 == 1, trial % 3 != 0));
  }
  for (const bool transpose : {false, true}) {
    ExpectCorrect(InnerProduct({1, 1}, 1, transpose, true));
    ExpectCorrect(InnerProduct({5, 1}, 4, transpose, true));
    ExpectCorrect(InnerProduct({5, 4}, 1, transpose, true));
  }
  ExpectCorrect(InnerProduct({101, 70}, 67, false, true));  // Threads take rows,
  ExpectCorrect(InnerProduct({67, 70}, 101, true, true));   // and columns.
}

TEST_P(NeuronTest, AddAndMultiplyBroadcastEitherSource) {
  const Shape whole{2, 5, 3, 4};
  for (const bool add : {true, false}) {
    for (const Shape& part :
         {whole, Shape{2, 5, 1, 1}, Shape{2, 1, 3, 4}, Shape{2, 5, 1, 4}, Shape{2, 1, 1, 1}}) {
      ExpectCorrect(Arithmetic(add, whole, {whole, part}, {0, 1}));
      ExpectCorrect(Arithmetic(add, whole, {whole, part}, {1, 0}));
    }
    ExpectCorrect(Arithmetic(add, {4, 9}, {{4, 9}, {4, 1}}, {0, 1}));
  }
  ExpectCorrect(Arithmetic(false, Large(), {Large(), {3, 7, 1, 1}}, {0, 1}));
}

TEST_P(NeuronTest, AddAndMultiplyReadASourceTwice) {
  const Shape whole{2, 5, 3, 4};
  ExpectCorrect(Arithmetic(false, whole, {whole}, {0, 0}));
  ExpectCorrect(Arithmetic(true, whole, {whole}, {0, 0}));
  ExpectCorrect(Arithmetic(true, whole, {whole, whole}, {0, 1, 0}));
  ExpectCorrect(Arithmetic(true, whole, {whole, {2, 5, 1, 1}}, {1, 1, 0}));
}

TEST_P(NeuronTest, ConcatOnEveryAxis) {
  for (size_t axis = 0; axis < 4; ++axis) {
    std::vector<Shape> parts(3, {2, 3, 2, 4});
    parts[0][axis] = 1;
    parts[2][axis] = 5;
    const std::string conf = fmt::format("type: kConcate concate_conf {{ concate_dim: {} }}", axis);
    ExpectCorrect({conf, parts, [=](const Arguments& args) { return Concatenate(args, axis); }});
    ExpectCorrect({conf,
                   {parts[1]},
                   [=](const Arguments& args) { return Concatenate({args[0], args[0]}, axis); },
                   {"x0", "x0"}});
  }
}

TEST_P(NeuronTest, SliceOnEveryAxis) {
  const Shape whole{6, 3, 3, 6};
  for (size_t trial = 0; trial < 8; ++trial) {
    const size_t axis = trial % 4;
    const bool equal = trial < 4 || whole[axis] == 3;
    // One part has no weight in the objective, and the whole has a second reader.
    const auto net = Build(
        Source("x", whole, trial < 4 ? Layout::kRowMajor : Layout::kChannelsLast) +
        fmt::format("layer {{ name: 's' type: kSlice slice_conf {{ slice_dim: {} {} }} }}", axis,
                    equal ? "num_slices: 3" : "size: [1, 3, 2]") +
        R"(layer { name: "c" user_type: "Dot" srclayers: "s:2" }
           layer { name: "a" user_type: "Dot" srclayers: "s" }
           layer { name: "b" user_type: "Dot" srclayers: "s" loss_weight: 0 })" +
        (trial % 2 == 0 ? "" : "layer { type: kTanh srclayers: 'x' } layer { user_type: 'Dot' }"));
    Propagate(*net);
    const Array joined =
        Concatenate({SeenBy(*net, "a"), SeenBy(*net, "b"), SeenBy(*net, "c")}, axis);
    EXPECT_EQ(joined.values, ValuesOf(*net).at("x.value"));
    EXPECT_EQ(SeenBy(*net, "b").shape[axis], equal ? whole[axis] / 3 : 3);
    EXPECT_TRUE(MatchesFiniteDifferences(*net));
  }
}

TEST_P(NeuronTest, ReshapeAndFlattenKeepRowMajorOrder) {
  const std::map<std::string, Shape> shapes = {
      {"type: kFlatten", {2, 60}},
      {"type: kReshape reshape_conf { shape: [6, -1] }", {2, 6, 10}},
      {"type: kReshape reshape_conf { shape: [5, 2, 6] }", {2, 5, 2, 6}}};
  for (const auto& entry : shapes) {
    ExpectCorrect({entry.first, {{2, 3, 4, 5}}, [&](const Arguments& args) {
                     return Array{entry.second, args[0].values};
                   }});
  }
}

TEST_P(NeuronTest, ShapesThatDoNotFitAreRefused) {
  const std::map<std::string, std::string> messages = {
      {"type: kAdd srclayers: ['x', 'y']", "\"x\" is [4, 6] and \"y\" is [4, 5]"},
      {"type: kConcate srclayers: ['x', 'y']", "may differ only on concate_dim"},
      {"type: kConcate srclayers: ['x', 'y'] concate_conf { concate_dim: 2 }", "has no axis 2"},
      {"type: kSlice slice_conf { slice_dim: 1 num_slices: 2 }", "does not divide into 2"},
      {"type: kSlice slice_conf { size: [1, 2] }", "the sizes add up to 3"},
      {"type: kReshape reshape_conf { shape: [2, -1] }", "do not fill the shape [2, -1]"},
      {"type: kReshape reshape_conf { shape: [0, -1] }", "do not fill the shape [0, -1]"},
      {"type: kInnerProduct", "num_output"}};
  for (const auto& entry : messages) {
    const std::string net =
        Source("x", {4, 6}) + Source("y", {4, 5}) + "layer {" + entry.first + "}";
    EXPECT_TRUE(Refuses([&] { Build(net); }, entry.second));
  }
}

constexpr const char* kDropout = R"(
    layer { name: "drop" type: kDropout dropout_conf { dropout_ratio: 0.25 } }
    layer { name: "dot" user_type: "Dot" })";

Values MaskOf(const NeuralNet& net) {
  Values mask = SeenBy(net, "dot").values;
  for (double& value : mask) value = value != 0 ? 1 : 0;
  return mask;
}

TEST_P(NeuronTest, DropoutScalesWhatItKeepsBothWays) {
  for (const Layout layout : {Layout::kRowMajor, Layout::kChannelsLast}) {
    // The second reader comes first in the backward pass, so dropout adds.
    const auto net =
        Build(Source("x", Large(), layout) + kDropout +
              "layer { type: kAdd srclayers: ['x', 'x'] } layer { name: 'z' user_type: 'Dot' }");
    Propagate(*net);
    const Values mask = MaskOf(*net);
    Values y = ValuesOf(*net).at("x.value");
    Values dx = DotWeights("dot", Large().elements());
    const Values other = DotWeights("z", Large().elements());
    double kept = 0;
    for (size_t i = 0; i < y.size(); ++i) {
      y[i] *= mask[i] / 0.75;
      dx[i] = dx[i] * mask[i] / 0.75 + 2 * other[i];
      kept += mask[i] / static_cast<double>(y.size());
    }
    EXPECT_NEAR(kept, 0.75, 0.008);  // Four standard deviations.
    EXPECT_TRUE(Near(SeenBy(*net, "dot").values, y));
    EXPECT_TRUE(Near(GradientsOf(*net).at("x.value"), dx));
  }
  EXPECT_TRUE(MatchesFiniteDifferences(*Build(Source("x", {3, 5, 2, 3}) + kDropout)));
}

TEST_P(NeuronTest, DropoutIsTheIdentityOutsideTraining) {
  ExpectCorrect({.conf = "type: kDropout",
                 .sources = {{2, 3, 4, 5}},
                 .reference = [](const Arguments& args) { return args[0]; },
                 .training = false});
}

TEST_P(NeuronTest, DropoutMasksDependOnSeedAndStepButNotOnDeviceOrLayout) {
  const auto mask = [&](const Shape& shape, Layout layout, const NetOptions& options,
                        int64_t step) {
    const auto net = Build(Source("x", shape, layout) + kDropout, options);
    Propagate(*net, {.step = step});
    return MaskOf(*net);
  };
  for (const Shape& shape : {Large(), Shape{3, 5, 3, 1}}) {
    const Values plain =
        mask(shape, Layout::kRowMajor, {.device = Device::Open(AllDevices()[0])}, 7);
    EXPECT_EQ(mask(shape, Layout::kRowMajor, {}, 7), plain);
    EXPECT_EQ(mask(shape, Layout::kChannelsLast, {}, 7), plain);
    EXPECT_EQ(mask(Flat(shape), Layout::kRowMajor, {}, 7), plain);
    EXPECT_NE(mask(shape, Layout::kRowMajor, {}, 8), plain);
    EXPECT_NE(mask(shape, Layout::kRowMajor, {.seed = 1}, 7), plain);
  }
}

TEST_P(NeuronTest, DropoutMasksDoNotDependOnMicroBatches) {
  const Shape sample{3, 5, 3};  // An odd size, so batches start inside a block of random numbers.
  const auto whole = Build(RandomInput(9, sample) + kDropout);
  Propagate(*whole, {.step = 2});
  const auto parts = Build(RandomInput(3, sample) + kDropout, {.micro_batches = 3});
  Values joined;
  for (int64_t batch = 0; batch < 3; ++batch) {
    Propagate(*parts, {.step = 2, .micro_batch = batch});
    const Values part = SeenBy(*parts, "dot").values;
    joined.insert(joined.end(), part.begin(), part.end());
  }
  EXPECT_EQ(joined, SeenBy(*whole, "dot").values);
}

}  // namespace
}  // namespace singa::test
