#include <algorithm>
#include <cmath>
#include <numbers>

#include "io/prototxt/prototxt.h"
#include "net/harness.h"
#include "train/update/learning_rate.h"
#include "train/update/update_recipe.h"

namespace singa::test {
namespace {

/// Values in the order of their names, as the fixtures hold them.
Values Flattened(const NamedValues& named) {
  Values flat;
  for (const auto& entry : named) flat.insert(flat.end(), entry.second.begin(), entry.second.end());
  return flat;
}

class UpdaterTest : public DeviceTest {
 protected:
  /// Repeats the case of that name in test/fixtures/make_fixtures.py.
  void ExpectAsPyTorch(const std::string& name, double rate, const std::string& updater,
                       bool cosine = false) const {
    SCOPED_TRACE(name);
    const IdxData data(Fixture("images"), Fixture("labels").values);
    Trainer trainer(fmt::format("train_steps: 6 warmup_steps: {} updater {{ {} learning_rate {{ "
                                "type: {} base_lr: {} }} }}",
                                cosine ? 2 : 0, updater, cosine ? "kCosine" : "kFixed", rate),
                    data.Input(8) + R"(
        layer { name: "conv" type: kConvolution
                convolution_conf { num_filters: 4 pad: 1 bias_term: false } }
        layer { name: "bn" type: kBatchNorm }
        layer { type: kReLU }
        layer { type: kPooling pooling_conf { kernel: 2 } }
        layer { name: "res" residual: true
          layer { name: "conv" type: kConvolution
                  convolution_conf { num_filters: 4 pad: 1 bias_term: false } }
          layer { name: "bn" type: kBatchNorm } }
        layer { type: kReLU }
        layer { name: "dense" type: kInnerProduct innerproduct_conf { num_output: 3 } }
        layer { type: kSoftmaxLoss })",
                    device());
    const Values start = Fixture("start").values;
    ASSERT_EQ(Flattened(ValuesOf(trainer.net())).size(), start.size());
    auto next = start.begin();
    for (const auto& [param, values] : ValuesOf(trainer.net())) {
      Assign(ParamOf(trainer.net(), param).data(), {next, next + std::ssize(values)});
      next += std::ssize(values);
    }
    EXPECT_TRUE(Near(trainer.Train(6), Fixture(name + ".losses").values));
    EXPECT_TRUE(Near(Flattened(ValuesOf(trainer.net())), Fixture(name + ".values").values));
  }
};
SINGA_ON_EVERY_DEVICE(UpdaterTest);

TEST_P(UpdaterTest, EveryRuleMatchesPyTorch) {
  ExpectAsPyTorch("sgd", 0.1, "type: kSGD");
  ExpectAsPyTorch("momentum", 0.05, "type: kSGD momentum: 0.9");
  ExpectAsPyTorch("nesterov", 0.05, "type: kNesterov momentum: 0.9");
  ExpectAsPyTorch("adagrad", 0.05, "type: kAdaGrad delta: 1e-4");
  ExpectAsPyTorch("rmsprop", 0.01, "type: kRMSProp delta: 1e-4 rmsprop_conf { rho: 0.9 }");
  ExpectAsPyTorch("adadelta", 1, "type: kAdaDelta delta: 1e-4 adadelta_conf { rho: 0.95 }");
  ExpectAsPyTorch("adam", 0.01, "type: kAdam");
  ExpectAsPyTorch("adamax", 0.01,
                  "type: kAdamMax delta: 1e-3 adammax_conf { beta1: 0.8 beta2: 0.9 }");
  ExpectAsPyTorch("adamw", 0.01, "type: kAdamW weight_decay: 0.1");
}

TEST_P(UpdaterTest, DecayAndClippingMatchPyTorch) {
  ExpectAsPyTorch("decay", 0.05, "momentum: 0.9 weight_decay: 0.1");
  ExpectAsPyTorch("adam_decay", 0.01,
                  "type: kAdam weight_decay: 0.1 delta: 1e-3 adam_conf { beta1: 0.8 beta2: 0.9 }");
  ExpectAsPyTorch("clip_norm", 0.1, "weight_decay: 0.1 clip_norm: 1.5");
  ExpectAsPyTorch("clamp", 0.1, "weight_decay: 0.1 clip_low: -0.02 clip_high: 0.05");
}

TEST_P(UpdaterTest, WarmUpWithCosineMatchesPyTorch) {
  ExpectAsPyTorch("adamw_cosine", 0.02, "type: kAdamW weight_decay: 0.1", true);
  ExpectAsPyTorch("momentum_cosine", 0.1, "momentum: 0.9", true);
}

TEST_P(UpdaterTest, EachParameterHasItsScalesAndAllShareOneNorm) {
  // Large enough for threads, whose parts end inside the parameters.
  Trainer trainer("updater { weight_decay: 0.5 clip_norm: 20 learning_rate { base_lr: 0.25 } }",
                  RandomInput(1, {1}) + R"(
      layer { name: "a" user_type: "Source" reshape_conf { shape: 30001 } param { lr_scale: 2 } }
      layer { user_type: "Dot" }
      layer { name: "b" user_type: "Source" reshape_conf { shape: 20003 } param { wd_scale: 0 } }
      layer { user_type: "Dot" })",
                  device());
  Values a = ValuesOf(trainer.net()).at("a.value");
  Values b = ValuesOf(trainer.net()).at("b.value");
  const Values da = DotWeights("dot1", 30001);
  const Values db = DotWeights("dot2", 20003);
  double squares = 0;
  for (const double g : Flattened({{"a", da}, {"b", db}})) squares += g * g;
  const double clip = 20 / std::sqrt(squares);
  ASSERT_LT(clip, 1);
  for (size_t i = 0; i < a.size(); ++i) a[i] -= 0.5 * (clip * da[i] + 0.5 * a[i]);
  for (size_t i = 0; i < b.size(); ++i) b[i] -= 0.25 * clip * db[i];
  trainer.Step();
  EXPECT_TRUE(Near(ValuesOf(trainer.net()), {{"a.value", a}, {"b.value", b}}));
  EXPECT_EQ(ParamOf(trainer.net(), "a.value").version(), 1);
}

LearningRate MakeSchedule(const std::string& text, int64_t warmup = 0) {
  LRGenProto proto;
  io::ParsePrototxt("base_lr: 0.5 " + text, "schedule", proto);
  return {proto, {.end = 40, .warmup = warmup}};
}

TEST(ScheduleTest, EveryScheduleFollowsItsFormula) {
  const std::map<std::string, double (*)(double)> formulas = {
      {"type: kFixed", [](double) { return 0.5; }},
      {"type: kStep step_conf { gamma: 0.25 change_freq: 7 }",
       [](double s) { return 0.5 * std::pow(0.25, std::floor(s / 7)); }},
      {"type: kStep step_conf { change_freq: 30 }",
       [](double s) { return s < 30 ? 0.5 : 0.5 * 0.1F; }},
      {"type: kLinear linear_conf { change_freq: 36 final_lr: 0.125 }",
       [](double s) { return (1 - s / 36) * 0.5 + s / 36 * 0.125; }},
      {"type: kExponential exponential_conf { change_freq: 6 }",
       [](double s) { return 0.5 / std::pow(2, s / 6); }},
      {"type: kInverse inverse_conf { gamma: 0.25 pow: 0.75 }",
       [](double s) { return 0.5 / std::pow(1 + s / 4, 0.75); }},
      {"type: kInverseT inverset_conf { final_lr: 8 }", [](double s) { return 0.5 / (1 + s / 8); }},
      {"type: kFixedStep fixedstep_conf { step: [3, 10, 11] step_lr: [4, 2, 1] }",
       [](double s) { return std::clamp(2 * (11 - s), 1.0, 4.0); }},
      {"type: kCosine", [](double s) { return 0.25 * (1 + std::cos(std::numbers::pi * s / 40)); }},
      {"type: kCosine cosine_conf { cycles: 2 steps: 31 }",
       [](double s) {
         const double done = s < 31.0 / 3 ? 3 * s / 31 : std::min((3 * s - 31) / 62, 1.0);
         return 0.25 * (1 + std::cos(std::numbers::pi * done));
       }},
      {"type: kCosine cosine_conf { final_lr: 0.25 steps: 20 }",
       [](double s) { return s > 20 ? 0.25 : 0.375 + std::cos(std::numbers::pi * s / 20) / 8; }}};
  for (const auto& [text, formula] : formulas) {
    const LearningRate schedule = MakeSchedule(text);
    for (int step = 40; step >= 0; --step) {  // Backwards, since a schedule has no state.
      EXPECT_NEAR(schedule.At(step), formula(step), 1e-12) << text << " at " << step;
    }
  }
}

TEST(ScheduleTest, WarmUpRisesLinearlyAndTheCosineStartsAfterIt) {
  const LearningRate schedule = MakeSchedule("type: kCosine", 4);
  const std::map<int64_t, double> rates = {{0, 0.125}, {1, 0.25},  {3, 0.5},
                                           {4, 0.5},   {22, 0.25}, {40, 0}};
  for (const auto& [step, rate] : rates) EXPECT_NEAR(schedule.At(step), rate, 1e-12) << step;
}

TEST(UpdateRecipeTest, DefaultsAreThePublishedOnesAndWrittenValuesWin) {
  const auto settled = [](const std::string& text) {
    UpdaterProto proto;
    io::ParsePrototxt(text, "updater", proto);
    return UpdateRecipe(proto, {});
  };
  EXPECT_EQ(settled("type: kRMSProp").proto().rmsprop_conf().rho(), 0.99F);
  EXPECT_EQ(settled("type: kAdaDelta").learning_rate(0), 1);
  EXPECT_EQ(settled("type: kAdaDelta").proto().delta(), 1e-6F);
  const UpdateRecipe written =
      settled("type: kAdaDelta delta: 1e-8 learning_rate { base_lr: 0.5 }");
  EXPECT_EQ(written.learning_rate(0), 0.5);
  EXPECT_EQ(written.proto().delta(), 1e-8F);
}

TEST(ScheduleTest, TheDefaultGammaServesAtMostThreeChanges) {
  EXPECT_NEAR(MakeSchedule("type: kStep step_conf { change_freq: 10 }").At(39), 5e-4, 1e-10);
  EXPECT_TRUE(Refuses([] { MakeSchedule("type: kStep step_conf { change_freq: 9 }"); },
                      "needs a gamma in step_conf, as the rate changes 4 times in 40 steps"));
  EXPECT_EQ(MakeSchedule("type: kStep step_conf { gamma: 0.5 change_freq: 9 }").At(39), 0.03125);
}

TEST(ScheduleTest, MissingSettingsAreNamed) {
  EXPECT_TRUE(Refuses([] { MakeSchedule("type: kInverse inverse_conf { gamma: 1 }"); }, "pow: P"));
  for (const std::string type :
       {"kStep", "kLinear", "kExponential", "kInverse", "kInverseT", "kFixedStep"}) {
    EXPECT_TRUE(Refuses([&] { MakeSchedule("type: " + type); }, "_conf: " + type + " needs"));
  }
  EXPECT_TRUE(Refuses(
      [] { MakeSchedule("type: kFixedStep fixedstep_conf { step: [5, 2] step_lr: [1, 2] }"); },
      "ascending"));
}

}  // namespace
}  // namespace singa::test
