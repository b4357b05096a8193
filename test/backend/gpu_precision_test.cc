#include <algorithm>
#include <cmath>

#include "backend/gpu_test.h"
#include "core/bfloat16.h"
#include "net/layer_state.h"
#include "singa/ops/ops.h"

namespace singa::test {
namespace {

using PrecisionTest = GpuTest;
using SimulatedPrecisionTest = GpuTest;
SINGA_ON_EVERY_GPU(PrecisionTest);
SINGA_ON_THE_SIMULATOR(SimulatedPrecisionTest);

// The largest relative error of one rounding.
constexpr double kTf32Rounding = 0x1p-11;
constexpr double kBf16Rounding = 0x1p-8;

/// The length of the difference, over that of `expected`.
double Distance(const Values& actual, const Values& expected) {
  double difference = 0;
  double length = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    difference += std::pow(actual.at(i) - expected[i], 2);
    length += std::pow(expected[i], 2);
  }
  return std::sqrt(difference / length);
}

std::shared_ptr<Device> Cpu() { return Device::Open({.name = "cpu", .threads = 1}); }

TEST(BFloat16Test, RoundsToTheNearestAndTiesToEven) {
  const auto rounded = [](float value) { return FromBFloat16(ToBFloat16(value)); };
  EXPECT_EQ(rounded(257), 256);
  EXPECT_EQ(rounded(259), 260);
  EXPECT_EQ(rounded(-257.01F), -258);
  EXPECT_EQ(rounded(3.4e38F), INFINITY);
  EXPECT_TRUE(std::isnan(rounded(std::bit_cast<float>(0x7F800001))));
}

TEST_P(PrecisionTest, TheDeviceRoundsToBFloat16AsTheHostDoes) {
  for (const int64_t size : {64, 63}) {
    const Tensor wide = ToTensor({{2, size}, RandomValues(2 * size, "x", -300, 300)});
    const Tensor by_device = Tensor::Empty({2, size}, device(), DType::kBFloat16);
    const Tensor by_host = Tensor::Empty({size, 2}, device(), DType::kBFloat16).Transpose();
    Store(wide, {by_device});
    by_host.Assign(wide.ToVector());
    EXPECT_EQ(Read(by_device), Read(Clone(by_host)));
    EXPECT_NE(Read(by_device), Read(wide));
  }
}

TEST_P(PrecisionTest, Tf32IsTheDefaultAndRoundsOnlyTheFactors) {
  const auto product = [](const std::shared_ptr<Device>& device) {
    const Values values = RandomValues(256 * 256, "x");
    const Tensor x =
        Tensor::FromValues({256, 256}, std::vector<float>(values.begin(), values.end()), device);
    return Read(MatMul(x, x));
  };
  const auto gpu = Open({});
  EXPECT_EQ(gpu->precision(), Precision::kTF32);
  const double distance = Distance(product(gpu), product(Cpu()));
  EXPECT_GT(distance, kTf32Rounding / 20);
  EXPECT_LT(distance, 2 * kTf32Rounding);
}

TEST_P(PrecisionTest, EveryLayerIsCloseToFloat32InBFloat16) {
  // A 1x1 filter of ones brings bfloat16 to two copies of the layer, one of which adds its gradient
  // to the other's.
  for (const int64_t channels : {3, 16}) {
    for (const char* layer :
         {"type: kConvolution convolution_conf { num_filters: 8 pad: 1 stride: 2 }",
          "type: kInnerProduct innerproduct_conf { num_output: 8 }",
          "type: kInnerProduct innerproduct_conf { num_output: 5 transpose: true }",
          "type: kBatchNorm", "type: kLRN", "type: kPooling pooling_conf { pool: AVG pad: 1 }",
          "type: kPooling", "type: kReLU", "type: kGELU", "type: kSigmoid", "type: kDropout",
          "type: kFlatten", "type: kSoftmax", "type: kMultiply srclayers: 'narrow'",
          "type: kAdd srclayers: 'x'", "type: kConcate srclayers: 'narrow'",
          "type: kSlice slice_conf { slice_dim: 0 num_slices: 2 }", "user_type: 'Square'"}) {
      const Shape shape{4, channels, 5, 6};
      std::string text = Source("x", shape) + fmt::format(R"(layer {{ name: "narrow" frozen: true
          type: kConvolution param {{ init {{ type: kConstant value: 1 }} }} convolution_conf {{
          num_filters: {0} groups: {0} kernel: 1 bias_term: false }} }})",
                                                          channels);
      for (const char* name : {"a", "b"}) {
        text += fmt::format(R"(layer {{ name: "{0}" srclayers: "narrow" {1} }}
                               layer {{ name: "{0}_dot" user_type: "Dot" }})",
                            name, layer);
      }
      SCOPED_TRACE(text);
      const auto expected = Build(text, {.device = Cpu()});
      const auto actual = Build(text, {.device = Open({.precision = Precision::kBF16})});
      ASSERT_EQ(actual->layer("narrow").state().output(0).format.dtype, DType::kBFloat16);
      // Inputs that bfloat16 holds exactly meet a ReLU or a maximum in the same way on both sides.
      Values x = RandomValues(shape.elements(), "x");
      for (double& value : x) value = FromBFloat16(ToBFloat16(static_cast<float>(value)));
      for (NeuralNet* net : {expected.get(), actual.get()}) {
        Assign(ParamOf(*net, "x.value").data(), x);
        Propagate(*net);
      }
      // No path has more than four roundings, and their errors add up like random numbers.
      EXPECT_LT(Distance(SeenBy(*actual, "a_dot").values, SeenBy(*expected, "a_dot").values),
                2 * kBf16Rounding);
      const NamedValues gradients = GradientsOf(*actual);
      for (const auto& [name, gradient] : GradientsOf(*expected)) {
        EXPECT_LT(Distance(gradients.at(name), gradient), 2 * kBf16Rounding) << name;
      }
    }
  }
}

TEST_P(PrecisionTest, ABf16NetHalvesItsActivationsAndKeepsTheRestInFloat32) {
  const std::string layers = RandomInput(32, {3, 16, 16}) + kSmallResNet;
  const auto wide = Build(layers);
  const auto narrow = Build(layers, {.device = Open({.precision = Precision::kBF16})});
  EXPECT_LT(narrow->arena_bytes(), wide->arena_bytes() * 2 / 3);
  for (const Layer* layer : narrow->layers()) {
    const bool neuron = layer->role() == LayerRole::kNeuron;
    EXPECT_EQ(layer->state().output(0).data.dtype(), neuron ? DType::kBFloat16 : DType::kFloat32)
        << layer->name();
    EXPECT_TRUE(std::ranges::equal(layer->fused(), wide->layer(layer->name()).fused()));
  }
  for (const Param* param : narrow->params()) EXPECT_EQ(param->data().dtype(), DType::kFloat32);
}

TEST_P(PrecisionTest, Bf16KeepsLargeLabelsAndTinyUpdates) {
  // bfloat16 has no 301, and could not add 1e-5 to 1.
  const IdxData data({{1, 1}, {1}}, {301});
  Trainer trainer("updater { learning_rate { base_lr: 1e-5 } }", data.Input(1) + R"(
      layer { name: "head" type: kInnerProduct innerproduct_conf { num_output: 400 }
              param { init { type: kConstant value: 1 } } }
      layer { type: kSoftmaxLoss })",
                  Open({.precision = Precision::kBF16}));
  trainer.Train(4);
  const Values weights = ValuesOf(trainer.net()).at("head.weight");
  EXPECT_NEAR(weights[301], 1 + 4e-5, 1e-6);
  EXPECT_EQ(std::ranges::count_if(weights, [](double weight) { return weight > 1; }), 1);
}

/// A causal transformer of two blocks, with `rest` in the attention layer.
std::string Transformer(int64_t batch, int64_t heads, const std::string& rest = "") {
  return fmt::format(R"(
      layer {{ name: "data" type: kRandomInput store_conf {{ batchsize: {} shape: 6 }}
               random_conf {{ values: kTokens num_classes: 301 }} }}
      layer {{ name: "token" type: kEmbedding embedding_conf {{ feature_dim: 32 }} }}
      layer {{ type: kPositionEmbedding }}
      layer {{ repeat: 2
        layer {{ residual: true layer {{ type: kLayerNorm }}
                 layer {{ type: kAttention attention_conf {{ num_heads: {} causal: true {} }} }} }}
        layer {{ residual: true layer {{ type: kRMSNorm }} layer {{ type: kGELU }}
                 layer {{ type: kDense innerproduct_conf {{ num_output: 32 }} }} }} }}
      layer {{ name: "head" type: kDense }} layer {{ name: "loss" type: kSoftmaxLoss }})",
                     batch, heads, rest);
}

TEST_P(PrecisionTest, ABf16TransformerConvertsNothingAndIsCloseToFloat32) {
  // Only the first has a fused kernel: heads of 4 are too small, and dropout needs our own masks.
  for (const std::string& layers :
       {Transformer(3, 4), Transformer(3, 8), Transformer(3, 4, "dropout_ratio: 0.2")}) {
    SCOPED_TRACE(layers);
    const auto expected = Build(layers, {.device = Cpu()});
    const auto actual = Build(layers, {.device = Open({.precision = Precision::kBF16})});
    for (const Layer* layer : actual->layers()) {
      for (const auto& node : layer->state().subgraph->nodes)
        EXPECT_NE(node->op->traits().name, "Copy") << layer->name();
    }
    Propagate(*expected);
    Propagate(*actual);
    EXPECT_NEAR(Objective(*actual), Objective(*expected), kBf16Rounding * Objective(*expected));
    // A gradient has passed through up to 36 roundings, whose errors add up like random numbers.
    const NamedValues gradients = GradientsOf(*actual);
    for (const auto& [name, gradient] : GradientsOf(*expected)) {
      EXPECT_LT(Distance(gradients.at(name), gradient), 6 * kBf16Rounding) << name;
    }
    EXPECT_LT(Distance(Read(actual->layer("loss").data()), Read(expected->layer("loss").data())),
              6 * kBf16Rounding);
  }
}

TEST_P(PrecisionTest, Bf16DoesNotRoundTheLengthsOfPaddedSequences) {
  // bfloat16 would make 257 into 256, and so hide the one position that is not 0.
  constexpr int64_t kLength = 258;
  const IdxData lengths({{1, 1}, {kLength - 1}}, {0});
  const auto net = Build(lengths.Input(1) + Source("x", {1, kLength, 1}) + R"(
      layer { type: kAttention srclayers: ["x", "data"]
              attention_conf { num_heads: 1 bias_term: false }
              param { init { type: kConstant value: 1 } } param { init { type: kConstant value: 1 } } }
      layer { name: "dot" user_type: "Dot" })",
                         {.device = Open({.precision = Precision::kBF16})});
  Values x(kLength);
  x[kLength - 2] = kLength - 1;
  Assign(ParamOf(*net, "x.value").data(), x);
  Propagate(*net);
  // The first query is 0, and so takes the mean of the real positions.
  EXPECT_NEAR(SeenBy(*net, "dot").values.front(), 1, 2 * kBf16Rounding);
}

TEST_P(SimulatedPrecisionTest, AttentionsLaunchesDoNotGrowWithTheBatchOrTheHeads) {
  const auto step = [this](Precision precision, const std::string& layers) {
    const auto net = Build(layers, {.device = Open({.precision = precision})});
    const simulator::Counters before = SimulatorCounters();
    Propagate(*net);
    const simulator::Counters after = SimulatorCounters();
    return std::pair(after.plain_gemms - before.plain_gemms,
                     after.attention_passes - before.attention_passes);
  };
  // Seven layers of weights have two gradients each. Unfused, a block's attention has 7 products.
  // In bf16 all but the head find a weight's gradient together with the bias's, in cuBLASLt.
  using Counts = std::pair<int64_t, int64_t>;
  EXPECT_EQ(step(Precision::kBF16, Transformer(8, 4)), Counts(14 - 6, 4));
  EXPECT_EQ(step(Precision::kTF32, Transformer(8, 4)), Counts(14 + 2 * 7, 0));
  EXPECT_EQ(step(Precision::kTF32, Transformer(12, 8)), Counts(14 + 2 * 7, 0));
}

TEST_P(SimulatedPrecisionTest, OnlyDeterministicRunsRepeatWhereTheFastestKernelsRace) {
  const ScopedVariable fault("SINGA_SIMULATOR_FAULT", "racy_engines");
  const auto train = [](bool deterministic) {
    Trainer trainer("", RandomInput(4, {3, 6, 6}) + kSmallResNet,
                    Open({.deterministic = deterministic}));
    trainer.Train(3);
    return ValuesOf(trainer.net());
  };
  EXPECT_EQ(train(true), train(true));
  EXPECT_NE(train(false), train(false));
}

TEST_P(SimulatedPrecisionTest, ProductsWithoutAFusedKernelGiveTheSameResults) {
  const auto gradients = [this] {
    const auto net = Build(RandomInput(4, {3, 6, 6}) + kSmallResNet,
                           {.device = Open({.precision = Precision::kFloat32})});
    Propagate(*net);
    return GradientsOf(*net);
  };
  const int64_t before = SimulatorCounters().lt_matmuls;
  const NamedValues fused = gradients();
  EXPECT_EQ(SimulatorCounters().lt_matmuls, before + 3);  // The one with a ReLU is tried first.
  const ScopedVariable fault("SINGA_SIMULATOR_FAULT", "no_heuristics");
  EXPECT_TRUE(Near(gradients(), fused));
  EXPECT_EQ(SimulatorCounters().lt_matmuls, before + 3);
}

TEST_P(SimulatedPrecisionTest, AConvolutionIsPlannedOnceAndTimedOnlyOnRequest) {
  const std::string layers = RandomInput(4, {3, 6, 6}) + kSmallResNet;
  const auto plans_for = [&](const std::shared_ptr<Device>& gpu) {
    const int64_t before = SimulatorCounters().convolution_plans;
    Build(layers, {.device = gpu});
    return SimulatorCounters().convolution_plans - before;
  };
  // The stem needs no gradient for its input.
  EXPECT_EQ(plans_for(Open({.autotune = false})), 5);
  EXPECT_EQ(plans_for(Open({.deterministic = true})), 5);
  const auto gpu = Open({});
  EXPECT_GT(plans_for(gpu), 5);
  EXPECT_EQ(plans_for(gpu), 0);
}

TEST_P(SimulatedPrecisionTest, AKernelThatFailsToAddIsPassedOver) {
  const auto gradients = [this](bool autotune) {
    const auto net =
        Build(RandomInput(4, {3, 6, 6}) + kSmallResNet, {.device = Open({.autotune = autotune})});
    Propagate(*net);
    return GradientsOf(*net);
  };
  const NamedValues expected = gradients(false);
  const ScopedVariable fault("SINGA_SIMULATOR_FAULT", "ignored_beta");
  // The kernel that stands in for it does not round to TF32.
  for (const bool autotune : {false, true})
    EXPECT_TRUE(Near(gradients(autotune), expected, 2 * kTf32Rounding));
}

TEST_P(SimulatedPrecisionTest, WhereNoKernelRunsTheErrorHasCudnnsReason) {
  const ScopedVariable fault("SINGA_SIMULATOR_FAULT", "refused_convolution");
  EXPECT_TRUE(Refuses<Error>([&] { Build(RandomInput(4, {3, 6, 6}) + kSmallResNet); },
                             "with filters [8, 3, 3, 3]: cuDNN failed while convolving"));
}

TEST_P(PrecisionTest, Bf16DoesNotRoundAPredictedValue) {
  const IdxData data({{2, 1}, {1, 2}}, {1000.5, 1001.5});
  const std::string layers = data.Input(2) + R"(
      layer { name: "hidden" type: kInnerProduct innerproduct_conf { num_output: 1 }
              param { init { type: kConstant value: 1 } } }
      layer { type: kInnerProduct innerproduct_conf { num_output: 1 }
              param { init { type: kConstant value: 1 } } param { init { type: kConstant value: 999.5 } } }
      layer { type: kReLU } layer { type: kEuclideanLoss })";
  const auto net = Build(layers, {.device = Open({.precision = Precision::kBF16})});
  Propagate(*net);
  EXPECT_EQ(Objective(*net), 0);
  EXPECT_EQ(net->layer("hidden").state().output(0).format.dtype, DType::kBFloat16);
}

}  // namespace
}  // namespace singa::test
