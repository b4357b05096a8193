// Parameters: their first values, sharing and freezing.

#include <cmath>

#include "core/random.h"
#include "layers/layer_check.h"
#include "net/first_values.h"

namespace singa::test {
namespace {

using ParamTest = DeviceTest;
SINGA_ON_EVERY_DEVICE(ParamTest);

/// offset + scale * the standard numbers that belong to the parameter "w".
Values Drawn(int64_t count, bool normal, double offset, double scale, uint64_t seed = 0) {
  const uint64_t key = RandomKey(seed, "init", "w");
  Values values(count);
  for (int64_t i = 0; i < count; ++i) {
    values[i] = offset + scale * (normal ? RandomNormal(key, i) : RandomUniform(key, i));
  }
  return values;
}

TEST_P(ParamTest, EveryInitializerFollowsItsFormula) {
  struct Target {
    std::string layer;
    double rows, columns, fan_in, fan_out;
  };
  const std::vector<Target> targets = {
      {"type: kConvolution convolution_conf { num_filters: 5 kernel: 2 }", 5, 12, 12, 20},
      {"type: kInnerProduct innerproduct_conf { num_output: 7 }", 7, 18, 18, 7},
      {"type: kInnerProduct innerproduct_conf { num_output: 7 transpose: true }", 18, 7, 18, 7}};
  for (const Target& target : targets) {
    const auto weights = [&](const std::string& init, uint64_t seed = 0) {
      const std::string layer = "layer { " + target.layer + " param { name: 'w' " + init + " } }";
      return ValuesOf(*Build(Source("x", {1, 3, 2, 3}) + layer, {.seed = seed})).at("w");
    };
    const auto count = static_cast<int64_t>(target.rows * target.columns);
    const std::map<std::string, double> uniform = {
        {"kUniform", 1},
        {"kUniformSqrtFanIn", std::sqrt(3 / target.columns)},
        {"kUniformSqrtFanInOut", 1 / std::sqrt(target.rows + target.columns)},
        {"kXavierUniform", std::sqrt(6 / (target.fan_in + target.fan_out))},
        {"kHeUniform", std::sqrt(6 / target.fan_in)}};
    for (const auto& [type, factor] : uniform) {
      EXPECT_TRUE(
          Near(weights("init { type: " + type + " }"), Drawn(count, false, -factor, 2 * factor)))
          << type;
      EXPECT_TRUE(Near(weights("init { value: 2 low: 1 high: 4 type: " + type + " }"),
                       Drawn(count, false, 2 * factor, 6 * factor)))
          << type;
    }
    const std::map<std::string, double> normal = {
        {"kGaussian", 1},
        {"kGaussianSqrtFanIn", 1 / std::sqrt(target.columns)},
        {"kXavierNormal", std::sqrt(2 / (target.fan_in + target.fan_out))},
        {"kHeNormal", std::sqrt(2 / target.fan_in)}};
    for (const auto& [type, factor] : normal) {
      EXPECT_TRUE(Near(weights("init { type: " + type + " }"), Drawn(count, true, 0, factor)))
          << type;
      EXPECT_TRUE(Near(weights("init { value: 2 mean: 1 std: 3 type: " + type + " }"),
                       Drawn(count, true, 2 * factor, 6 * factor)))
          << type;
    }
    EXPECT_EQ(weights("init { type: kConstant }"), Values(count, 1));
    EXPECT_EQ(weights("init { type: kConstant value: -0.5 }"), Values(count, -0.5));
    const double bound = std::sqrt(1 / target.fan_in);
    EXPECT_TRUE(Near(weights("", 9), Drawn(count, false, -bound, 2 * bound, 9)));
    EXPECT_NE(weights("", 9), weights("", 0));
  }
}

TEST(FirstValues, DoNotDependOnTheThreadsThatDrawThem) {
  const FirstValues values(ParamProto(), {.shape = {300, 500}, .fan_in = 1});
  const std::vector<float> drawn = values.Draw(7, std::array{Interval{0, 150000}}, 3);
  for (int64_t i = 0; i < std::ssize(drawn); ++i)
    ASSERT_EQ(drawn[i], static_cast<float>(2 * RandomUniform(7, i) - 1)) << i;
}

TEST_P(ParamTest, BiasesAndBatchNormStartNeutral) {
  const NamedValues values = ValuesOf(*Build(Source("x", {2, 3}) + R"(
      layer { name: "fc" type: kInnerProduct innerproduct_conf { num_output: 2 } }
      layer { name: "bn" type: kBatchNorm })"));
  for (const char* name : {"fc.bias", "bn.bias", "bn.running_mean"}) {
    EXPECT_EQ(values.at(name), Values(2, 0)) << name;
  }
  for (const char* name : {"bn.weight", "bn.running_var"}) {
    EXPECT_EQ(values.at(name), Values(2, 1)) << name;
  }
}

TEST_P(ParamTest, BadParamBlocksAreRefusedWithTheirPlace) {
  const std::map<std::string, std::string> messages = {
      {"param {} param { init { type: kHeNormal } }", "layer[1].param[1].init.type: "},
      {"param { init { value: 2 } }", "init needs a type"},
      {"param { init { type: kUniform low: 2 } }", "low (2) must not exceed high (1)"},
      {"param {} param {} param {}", "has 2 parameters, but 3 param blocks"},
      {"param { name: 'x.value' }", "already named \"x.value\""},
      {"param { share_from: 'x.valeu' }", "did you mean \"x.value\""},
      {"param { share_from: 'x.value' }", "its weight is [4, 3], but the parameter"},
      {"param { name: 'w' share_from: 'b' } param { name: 'b' share_from: 'w' }",
       "back to itself"}};
  for (const auto& entry : messages) {
    const std::string layer = "layer { type: kInnerProduct innerproduct_conf { num_output: 4 } ";
    EXPECT_TRUE(
        Refuses([&] { Build(Source("x", {2, 3}) + layer + entry.first + "}"); }, entry.second));
  }
}

TEST_P(ParamTest, AConvolutionAndADenseLayerCanShareFilters) {
  for (const bool dense_owns : {false, true}) {
    const char* const owner = "param { name: 'w' }";
    const char* const sharer = "param { share_from: 'w' }";
    // The window covers the image, so both layers compute the same.
    const auto net =
        Build(Source("x", {2, 3, 2, 2}) + "layer { " + (dense_owns ? sharer : owner) + R"(
          type: kConvolution convolution_conf { num_filters: 4 kernel: 2 } }
        layer { name: "a" user_type: "Dot" }
        layer { type: kInnerProduct srclayers: "x" innerproduct_conf { num_output: 4 } )" +
              (dense_owns ? owner : sharer) + "} layer { name: 'b' user_type: 'Dot' }");
    net->Forward(false);
    EXPECT_TRUE(Near(SeenBy(*net, "a").values, SeenBy(*net, "b").values));
    EXPECT_TRUE(MatchesFiniteDifferences(*net));
  }
}

TEST_P(ParamTest, FrozenConvolutionAndBatchNormKeepTheirBits) {
  Trainer trainer("updater { momentum: 0.9 weight_decay: 0.1 learning_rate { base_lr: 0.1 } }",
                  RandomInput(4, {2, 6, 6}) + R"(
      layer { name: "first" type: kConvolution convolution_conf { num_filters: 3 } }
      layer { name: "ice" frozen: true
        layer { type: kConvolution convolution_conf { num_filters: 3 } }
        layer { type: kBatchNorm }
        layer { type: kReLU } }
      layer { name: "bn" type: kBatchNorm }
      layer { type: kInnerProduct innerproduct_conf { num_output: 3 } }
      layer { type: kSoftmaxLoss })",
                  device());
  const NamedValues before = ValuesOf(trainer.net());
  trainer.Train(5);
  int frozen = 0;
  for (const auto& [name, values] : ValuesOf(trainer.net())) {
    EXPECT_EQ(values == before.at(name), name.starts_with("ice.")) << name;
    if (name.starts_with("ice.")) ++frozen;
  }
  EXPECT_EQ(frozen, 6);
}

}  // namespace
}  // namespace singa::test
