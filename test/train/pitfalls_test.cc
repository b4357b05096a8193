// Numerical mistakes that training libraries are prone to.

#include <algorithm>

#include "layers/layer_check.h"
#include "net/input/input_layer.h"
#include "train/performance_totals.h"

namespace singa::test {
namespace {

using NumericsPitfallTest = DeviceTest;
SINGA_ON_EVERY_DEVICE(NumericsPitfallTest);

constexpr const char* kMomentum = "updater { momentum: 0.9 learning_rate { base_lr: 0.05 } }";

std::string Dense(int outputs, const std::string& extra = "") {
  return fmt::format("layer {{ type: kInnerProduct innerproduct_conf {{ num_output: {} }} {} }}\n",
                     outputs, extra);
}

std::string Pool(const std::string& conf) {
  return "layer { name: 'pool' type: kPooling pooling_conf { " + conf + " } }";
}

TEST_P(NumericsPitfallTest, Pooling112By3Stride2Gives55RoundingDownAnd56RoundingUp) {
  const std::string x = Source("x", {1, 1, 112, 112});
  EXPECT_EQ(Build(x + Pool("kernel: 3 stride: 2"))->layer("pool").shape(), (Shape{1, 1, 55, 55}));
  EXPECT_EQ(Build(x + Pool("kernel: 3 stride: 2 ceil_mode: true"))->layer("pool").shape(),
            (Shape{1, 1, 56, 56}));
}

TEST_P(NumericsPitfallTest, RoundingUpStartsNoWindowOutsideTheInput) {
  const auto net = Build(Source("x", {1, 1, 6, 7}) + Pool("kernel: 1 stride: 2 ceil_mode: true"));
  ASSERT_EQ(net->layer("pool").shape(), (Shape{1, 1, 3, 4}));
  net->Forward(false);
  EXPECT_EQ(Read(net->layer("pool").data()).back(), ValuesOf(*net).at("x.value")[4 * 7 + 6]);
}

TEST_P(NumericsPitfallTest, OneRowThroughBatchNormIsAsThatRowInABatch) {
  const std::string layers = RandomInput(6, {5}) + Dense(4) + "layer { type: kBatchNorm }" +
                             Dense(3) + "layer { name: 'out' type: kSoftmaxLoss }";
  Trainer trainer(kMomentum, layers, device());
  trainer.Train(3);
  const auto predict = [&](std::span<const float> rows) {
    const auto net = trainer.net().ForPhase(NetPhase::kPredict, std::ssize(rows) / 5);
    dynamic_cast<InputLayer&>(net->layer("data")).Feed(rows);
    net->Forward(false);
    return Read(net->layer("out").data());
  };
  const Values values = RandomValues(30, "rows", 0, 255);
  const std::vector<float> rows(values.begin(), values.end());
  const Values batch = predict(rows);
  EXPECT_TRUE(Near(predict(std::span(rows).subspan(10, 5)), {batch[6], batch[7], batch[8]}));
}

TEST_P(NumericsPitfallTest, AnActivationAfterALayerThatReadsItsOutputLeavesItsGradient) {
  for (const char* first : {"kSigmoid", "kTanh", "kSoftmax", "kLeakyReLU", "kLRN"}) {
    for (const char* second : {"kReLU", "kSigmoid", "kGELU", "kDropout"}) {
      const std::string text =
          Source("x", {3, 7}) +
          fmt::format("layer {{ type: {} }} layer {{ type: {} }} layer {{ user_type: 'Dot' }}",
                      first, second);
      const auto net = Build(text);
      const auto plain = Build(text, {.fuse = false, .reuse_memory = false});
      Propagate(*net);
      Propagate(*plain);
      EXPECT_EQ(GradientsOf(*net), GradientsOf(*plain)) << text;
      EXPECT_TRUE(MatchesFiniteDifferences(*net)) << text;
    }
  }
}

TEST_P(NumericsPitfallTest, AWeightlessLossOrAnAccuracyLayerDoesNotChangeTheWeights) {
  const auto train = [&](const std::string& extra) {
    Trainer trainer(kMomentum,
                    RandomInput(8, {5}) + Dense(6) + extra + "layer { type: kReLU }" + extra +
                        "layer { type: kDropout }" + Dense(3) + extra +
                        "layer { type: kSoftmaxLoss }",
                    device());
    trainer.Train(10);
    return ValuesOf(trainer.net());
  };
  const NamedValues plain = train("");
  EXPECT_EQ(train("layer { type: kSoftmaxLoss loss_weight: 0 }"), plain);
  EXPECT_EQ(train("layer { type: kAccuracy }"), plain);
  EXPECT_NE(train("layer { type: kSoftmaxLoss loss_weight: 0.1 }"), plain);
}

TEST_P(NumericsPitfallTest, FourAccumulatedBatchesOf8AreOneOf32) {
  // Weights and an ignored label give each of the four batches another share of the mean.
  const std::string layers = R"(
      layer { type: kConvolution convolution_conf { num_filters: 3 } }
      layer { type: kReLU } layer { type: kDropout })" +
                             Dense(3) + R"(
      layer { type: kSoftmaxLoss softmaxloss_conf { class_weight: [1, 3, 2] ignore_label: 2 } })" +
                             Dense(1) + "layer { type: kEuclideanLoss loss_weight: 0.5 }";
  const auto train = [&](int batches) {
    Trainer trainer(fmt::format("updater {{ momentum: 0.9 clip_norm: 1 accumulate: {} "
                                "learning_rate {{ base_lr: 0.1 }} }}",
                                batches),
                    RandomInput(32 / batches, {2, 5, 5}) + layers, device());
    trainer.Train(4);
    return ValuesOf(trainer.net());
  };
  EXPECT_TRUE(Near(train(4), train(1)));
}

TEST_P(NumericsPitfallTest, TheGradientsOfTwoLayersSharingAWeightAdd) {
  const auto build = [&](const std::string& second) {
    return Build(RandomInput(4, {3}) + Dense(3, "param { name: 'a' }") + "layer { type: kTanh }" +
                 Dense(3, second) + "layer { type: kSoftmaxLoss }");
  };
  const auto tied = build("param { share_from: 'a' }");
  const auto apart = build("param { name: 'b' }");
  Assign(ParamOf(*apart, "b").data(), ValuesOf(*apart).at("a"));
  Propagate(*tied);
  Propagate(*apart);
  Values sum = GradientsOf(*apart).at("a");
  std::ranges::transform(sum, GradientsOf(*apart).at("b"), sum.begin(), std::plus());
  EXPECT_TRUE(Near(GradientsOf(*tied).at("a"), sum));
}

TEST_P(NumericsPitfallTest, DenseReshapeFlattenLossPassesFiniteDifferences) {
  EXPECT_TRUE(MatchesFiniteDifferences(*Build(RandomInput(4, {5}, 12) + Dense(12) + R"(
      layer { type: kReshape reshape_conf { shape: [3, 2, 2] } }
      layer { type: kFlatten } layer { type: kSoftmaxLoss })")));
}

TEST_P(NumericsPitfallTest, ABatchOfIgnoredLabelsHasNoLossNoGradientAndNoCount) {
  const IdxData data({0, 1, 2, -1, -1, -1});
  const auto net = Build(data.Input(3) + Source("x", {3, 3}) + R"(
      layer { type: kSoftmaxLoss softmaxloss_conf { ignore_label: -1 label_smoothing: 0.1 } })");
  Propagate(*net);
  Propagate(*net, {.first_sample = 3});
  Performance performance(*net);
  performance.Update();
  EXPECT_EQ(performance.last_loss(), 0);
  EXPECT_EQ(performance.totals().sums, Values(2, 0));
  EXPECT_EQ(performance.totals().counts, Values(2, 0));
  EXPECT_EQ(GradientsOf(*net).at("x.value"), Values(9, 0));
}

TEST_P(NumericsPitfallTest, SquaredErrorOf100By1Against100IsPairByPair) {
  Values targets = RandomValues(100, "targets", -9, 9);
  const IdxData data(targets);
  const auto net =
      Build(data.Input(100) + Source("x", {100, 1}) + "layer { type: kEuclideanLoss }");
  for (double& target : targets) target += 2;
  Assign(ParamOf(*net, "x.value").data(), targets);
  Propagate(*net);
  EXPECT_NEAR(Objective(*net), 2, 1e-5);
  EXPECT_TRUE(Near(GradientsOf(*net).at("x.value"), Values(100, 0.02)));
}

TEST_P(NumericsPitfallTest, ANetWithNoInitializerLearns) {
  // Exclusive or, which takes hidden units that differ from each other.
  const Array points{{64, 2}, RandomValues(128, "points")};
  Values labels(64);
  for (size_t i = 0; i < labels.size(); ++i) {
    labels[i] = points.values[2 * i] * points.values[2 * i + 1] > 0 ? 1 : 0;
  }
  const IdxData data(points, labels);
  Trainer trainer(kMomentum,
                  data.Input(64) + Dense(16) + "layer { type: kReLU }" + Dense(16) +
                      "layer { type: kReLU }" + Dense(2) + "layer { type: kSoftmaxLoss }",
                  device());
  const Values losses = trainer.Train(200);
  EXPECT_GT(losses.front(), 0.5);
  EXPECT_LT(losses.back(), 0.1);
}

TEST_P(NumericsPitfallTest, AFusedReluKeepsNanWhateverTheVendorsDoes) {
  for (const char* fault : {"none", "lossy_relu"}) {
    const ScopedVariable variable("SINGA_SIMULATOR_FAULT", fault);
    for (const char* head :
         {"type: kConvolution convolution_conf { num_filters: 8 }",
          "type: kInnerProduct innerproduct_conf { num_output: 8 }", "type: kBatchNorm"}) {
      const auto net = Build(Source("x", {2, 8, 3, 3}) + fmt::format(R"(layer {{ name: "head" {} }}
          layer {{ type: kReLU }} layer {{ name: "dot" user_type: "Dot" }})",
                                                                     head),
                             {.device = Device::Open(GetParam())});
      ASSERT_EQ(net->layer("head").fused().size(), 1U);
      Assign(ParamOf(*net, "x.value").data(), Values(144, NAN));
      net->Forward(true);
      EXPECT_TRUE(std::isnan(SeenBy(*net, "dot").values[0])) << head << ", " << fault;
    }
  }
}

}  // namespace
}  // namespace singa::test
