#include <algorithm>
#include <cmath>

#include "layers/layer_check.h"

namespace singa::test {
namespace {

using BatchNormTest = LayerTest;
using LrnTest = LayerTest;
SINGA_ON_EVERY_DEVICE(BatchNormTest);
SINGA_ON_EVERY_DEVICE(LrnTest);

int64_t PixelsOf(const Shape& shape) { return shape.elements() / shape[0] / shape[1]; }

struct Moments {
  Values mean, variance;
  double count;
};

Moments MomentsOf(const Array& x) {
  const int64_t channels = x.shape[1];
  const int64_t pixels = PixelsOf(x.shape);
  Moments moments{Values(channels), Values(channels), static_cast<double>(x.shape[0] * pixels)};
  for (int64_t i = 0; i < std::ssize(x.values); ++i) {
    moments.mean[i / pixels % channels] += x.values[i] / moments.count;
  }
  for (int64_t i = 0; i < std::ssize(x.values); ++i) {
    const double distance = x.values[i] - moments.mean[i / pixels % channels];
    moments.variance[i / pixels % channels] += distance * distance / moments.count;
  }
  return moments;
}

/// The arguments are x, the weight, the bias, the running mean and the running variance.
Array BatchNorm(const Arguments& args, bool batch_statistics, double epsilon) {
  Array y = args[0];
  const Moments moments = batch_statistics ? MomentsOf(y) : Moments{args[3].values, args[4].values};
  const int64_t pixels = PixelsOf(y.shape);
  for (int64_t i = 0; i < std::ssize(y.values); ++i) {
    const int64_t c = i / pixels % y.shape[1];
    const double normal =
        (y.values[i] - moments.mean[c]) / std::sqrt(moments.variance[c] + epsilon);
    y.values[i] = args[1].values[c] * normal + args[2].values[c];
  }
  return y;
}

LayerCase BatchNormOn(const Shape& shape, bool training, bool frozen = false) {
  return {
      .conf = fmt::format("type: kBatchNorm batchnorm_conf {{ epsilon: 0.01 }} frozen: {}", frozen),
      .sources = {shape},
      .reference = [=](const Arguments& a) { return BatchNorm(a, training && !frozen, 0.01); },
      .training = training};
}

LayerCase LrnOn(const Shape& shape, int64_t size, double beta) {
  const auto reference = [=](const Arguments& args) {
    const Values& x = args[0].values;
    const int64_t pixels = PixelsOf(shape);
    const int64_t channels = shape[1];
    Array y{shape};
    for (int64_t i = 0; i < std::ssize(x); ++i) {
      const int64_t c = i / pixels % channels;
      double sum = 0;
      for (int64_t j = c - size / 2; j <= c + size / 2; ++j) {
        if (j >= 0 && j < channels) sum += x[i + (j - c) * pixels] * x[i + (j - c) * pixels];
      }
      y.values[i] = x[i] * std::pow(2 + 1.5 / static_cast<double>(size) * sum, -beta);
    }
    return y;
  };
  return {.conf = fmt::format(
              "type: kLRN lrn_conf {{ local_size: {} alpha: 1.5 beta: {} knorm: 2 }}", size, beta),
          .sources = {shape},
          .reference = reference,
          .spread = 3};
}

TEST_P(BatchNormTest, RandomShapesInEveryMode) {
  for (const int64_t channels : {1, 5, 8, 43, 64, 300}) {
    for (const Shape& shape :
         {Shape{Draw(4, 20), channels}, Shape{Draw(2, 3), channels, Draw(2, 4), Draw(1, 4)}}) {
      ExpectCorrect(BatchNormOn(shape, true));
      ExpectCorrect(BatchNormOn(shape, false));
      ExpectCorrect(BatchNormOn(shape, true, true));
    }
  }
}

TEST_P(BatchNormTest, LargeEnoughForThreads) { ExpectCorrect(BatchNormOn({7, 5, 39, 37}, true)); }

TEST_P(BatchNormTest, OnlyTrainingMovesTheRunningStatistics) {
  const Shape shape{3, 5, 2, 2};
  const auto net = Build(Source("x", shape) +
                         "layer { name: 'bn' type: kBatchNorm batchnorm_conf { momentum: 0.25 } }");
  Values mean(5, 0);
  Values variance(5, 1);
  for (const char* batch : {"first", "second", "third"}) {
    const Array x{shape, RandomValues(shape.elements(), batch, -1, 4)};
    Assign(ParamOf(*net, "x.value").data(), x.values);
    net->Forward(true);
    net->Forward(false);
    const Moments moments = MomentsOf(x);
    for (size_t c = 0; c < mean.size(); ++c) {
      mean[c] += 0.25 * (moments.mean[c] - mean[c]);
      variance[c] += 0.25 * (moments.variance[c] * 12 / 11 - variance[c]);
    }
    EXPECT_TRUE(Near(ValuesOf(*net).at("bn.running_mean"), mean));
    EXPECT_TRUE(Near(ValuesOf(*net).at("bn.running_var"), variance));
  }
}

TEST_P(BatchNormTest, ALargeMeanDoesNotSwampASmallSpread) {
  const Shape shape{8, 3, 40, 40};
  const auto net = Build(Source("x", shape) + R"(
      layer { name: "bn" type: kBatchNorm batchnorm_conf { momentum: 1 } }
      layer { name: "dot" user_type: "Dot" })");
  const Array x{shape, RandomValues(shape.elements(), "x", 999.9, 1000.1)};
  Assign(ParamOf(*net, "x.value").data(), x.values);
  net->Forward(true);
  Moments moments = MomentsOf(x);
  for (double& variance : moments.variance) variance *= moments.count / (moments.count - 1);
  EXPECT_TRUE(Near(ValuesOf(*net).at("bn.running_var"), moments.variance));
  // A float holds this mean to 3e-5, which is 3e-4 of the spread.
  const Array expected = BatchNorm({x, {{3}, {1, 1, 1}}, {{3}}}, true, 1e-5);
  EXPECT_TRUE(Near(SeenBy(*net, "dot").values, expected.values, 4e-4));
}

TEST_P(BatchNormTest, TrainingOnOneValuePerChannelIsRefused) {
  EXPECT_TRUE(Refuses([&] { Build(Source("x", {1, 4}) + "layer { type: kBatchNorm }"); },
                      "use a larger batch"));
}

TEST_P(LrnTest, RandomShapes) {
  for (const int64_t channels : {1, 5, 8, 43}) {
    for (const double beta : {0.75, 0.5, 1.3, 0.0}) {
      ExpectCorrect(
          LrnOn({Draw(1, 3), channels, Draw(1, 4), Draw(1, 4)}, 2 * Draw(0, 5) + 1, beta));
    }
    ExpectCorrect(LrnOn({3, channels}, 3, 0.75));
  }
}

TEST_P(LrnTest, LargeEnoughForThreads) { ExpectCorrect(LrnOn({5, 43, 13, 12}, 5, 0.75)); }

TEST_P(LrnTest, AnEvenSizeIsRefused) {
  const std::string lrn = "layer { type: kLRN lrn_conf { local_size: 4 } }";
  EXPECT_TRUE(Refuses([&] { Build(Source("x", {1, 4}) + lrn); }, "layer[1].lrn_conf.local_size"));
}

}  // namespace
}  // namespace singa::test
