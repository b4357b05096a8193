// What a program meets that builds a net, and runs it in a loop of its own.

#include <cmath>

#include "net/harness.h"
#include "singa/singa.h"

namespace singa::test {
namespace {

/// The squared distance between its sources.
struct Pull : LossLayer {
  void ComputeFeature(bool /*training*/, Sources /*srclayers*/) override {
    SetLoss(Pow(input(0) - input(1), 2));
  }
};
struct PullOneWay : Pull {
  void ComputeGradient(Sources /*srclayers*/) override {
    Store(2 * loss_scale() * (input(0) - input(1)), input_grad(0));
  }
};
struct PullBothWays final : PullOneWay {
  void ComputeGradient(Sources srclayers) override {
    PullOneWay::ComputeGradient(srclayers);
    Store(2 * loss_scale() * (input(1) - input(0)),
          {srclayers[1]->mutable_grad(this), Write::kAdd});
  }
};
struct PullToTeacher final : PullOneWay {
  bool PassesGradient(size_t input) const override { return input == 0; }
};
/// Reads the source of its source.
struct Peek final : Layer {
  void ComputeFeature(bool /*training*/, Sources srclayers) override {
    Store(srclayers[0]->srclayers()[0]->data(), {output()});
  }
};
SINGA_REGISTER(Pull);
SINGA_REGISTER(PullOneWay);
SINGA_REGISTER(PullBothWays);
SINGA_REGISTER(PullToTeacher);
SINGA_REGISTER(Peek);

/// A layer that multiplies its one input by `weight`.
std::string Times(const std::string& name, int weight) {
  return fmt::format(
      "name: '{}' type: kInnerProduct innerproduct_conf {{ num_output: 1 bias_term: false }} "
      "param {{ init {{ type: kConstant value: {} }} }}",
      name, weight);
}

class OwnLoop : public DeviceTest {
 protected:
  /// The gradients of loss(3 x, 1 x) at x = 2.
  NamedValues GradientsOfTowers(const std::string& loss, const std::string& right = "") const {
    NetBuilder builder;
    builder.Input("x", {1, 1})
        .Add(Times("left", 3))
        .Add(Times("right", 1) + " srclayers: 'x' " + right)
        .Add("srclayers: ['left', 'right'] user_type: '" + loss + "'");
    const auto net = builder.Build(NetOptions{.device = device()});
    net->Feed(0, std::vector{2.0F});
    net->Forward(true);
    net->Backward();
    NamedValues gradients;
    for (const Param* param : net->params()) {
      if (param->grad().defined()) gradients[param->name()] = Read(param->grad());
    }
    return gradients;
  }

  /// After both passes of x = 2, where "h" is 1 x and "y" follows it.
  std::unique_ptr<NeuralNet> Chain(NetOptions options, const std::string& y = "type: kTanh") const {
    NetBuilder builder;
    builder.Input("x", {1, 1}, Shape{1, 1}).Add(Times("h", 1)).Add("type: kSigmoid");
    builder.Add("name: 'y' " + y).Add(Times("out", 1)).Add("type: kMSELoss");
    options.device = device();
    auto net = builder.Build(options);
    net->Feed(0, std::vector{2.0F}, std::vector{0.0F});
    net->Forward(true);
    net->Backward();
    return net;
  }
};

SINGA_ON_EVERY_DEVICE(OwnLoop);

TEST_P(OwnLoop, ALossTrainsEverySourceThatHasParameters) {
  const NamedValues both = {{"left.weight", {16}}, {"right.weight", {-16}}};
  EXPECT_TRUE(Near(GradientsOfTowers("Pull"), both));
  EXPECT_TRUE(Near(GradientsOfTowers("PullBothWays"), both));
}

TEST_P(OwnLoop, AWrittenGradientMayLeaveOutOnlyASourceThatIsNotToLearn) {
  EXPECT_TRUE(Refuses([&] { GradientsOfTowers("PullOneWay"); }, "no gradient to \"right\""));
  const NamedValues first = {{"left.weight", {16}}, {"right.weight", {0}}};
  EXPECT_TRUE(Near(GradientsOfTowers("PullToTeacher"), first));
  EXPECT_TRUE(
      Near(GradientsOfTowers("PullOneWay", "frozen: true"), NamedValues{{"left.weight", {16}}}));
}

TEST_P(OwnLoop, OnlyALayerThatIsKeptCanBeReadAfterAPass) {
  const auto net = Chain({});
  const Layer& h = net->layer("h");
  EXPECT_TRUE(Refuses([&] { h.data(); }, "output of layer \"h\" is not kept"));
  EXPECT_TRUE(Refuses([&] { h.data(h.dstlayers()[0]); }, "NetOptions::keep"));
  EXPECT_TRUE(Refuses([&] { h.grad(); }, "gradient of layer \"h\" is not kept"));
  EXPECT_EQ(Read(Chain({.keep = {"h"}})->layer("h").data()), Values{2});
  EXPECT_EQ(Read(Chain({.reuse_memory = false})->layer("h").data()), Values{2});
}

TEST_P(OwnLoop, ALayerCannotReadOneThatIsNotItsSource) {
  EXPECT_TRUE(Refuses([&] { Chain({}, "user_type: 'Peek'"); }, "name that layer in srclayers"));
}

TEST_P(OwnLoop, ANetForPredictionNeedsNoLabels) {
  const auto net = Chain({})->ForPhase(NetPhase::kPredict, 1);
  net->Feed(0, std::vector{2.0F});
  net->Forward(false);
  EXPECT_NEAR(net->layers().back()->data().ToVector().at(0), std::tanh(1 / (1 + std::exp(-2.0))),
              1e-6);
}

TEST_P(OwnLoop, AShorterBatchIsAveragedOverItsOwnRows) {
  NetBuilder builder;
  builder.Input("x", {3, 1}, Shape{3, 1}).Add(Times("y", 2)).Add("type: kMSELoss");
  const auto net = builder.Build(NetOptions{.device = device(), .keep = {"y"}});
  const Layer& full = net->layer("y");
  const auto gradient = [&](const std::vector<float>& x) {
    net->Feed(0, x, std::vector<float>(x.size()));
    net->Forward(true);
    net->Backward();
    EXPECT_EQ(net->layer("y").shape()[0], std::ssize(x));
    return net->params()[0]->grad().ToVector()[0];  // The mean of 4 x^2.
  };
  EXPECT_FLOAT_EQ(gradient({1, 2}), 10);
  EXPECT_TRUE(Refuses([&] { full.data(); }, "ask the net for it again"));
  EXPECT_FLOAT_EQ(gradient({3}), 36);
  EXPECT_FLOAT_EQ(gradient({1, 1, 4}), 24);
  EXPECT_EQ(full.data().ToVector(), (std::vector<float>{2, 2, 8}));
  EXPECT_TRUE(Refuses([&] { gradient({1, 2, 3, 4}); }, "takes 3 values"));
}

TEST_P(OwnLoop, TwoNetsPassAGradientAsAGanDoes) {
  const auto generator = NetBuilder()
                             .Input("z", {1, 1})
                             .Add(Times("fake", 3))
                             .Build(NetOptions{.device = device(), .output_gradients = {"fake"}});
  const auto critic = NetBuilder()
                          .Input("x", {1, 1}, Shape{1, 1})
                          .Add(Times("score", 5))
                          .Add("type: kMSELoss")
                          .Build(NetOptions{.device = device(), .input_gradients = {"x"}});
  const auto judge = [&](const std::vector<float>& x, Write write) {
    critic->Feed(0, x, std::vector{1.0F});
    critic->Forward(true);
    critic->Backward(write);
  };
  generator->Feed(0, std::vector{2.0F});
  generator->Forward(true);
  judge({1}, Write::kOverwrite);
  judge(generator->layer("fake").data().ToVector(), Write::kAdd);
  generator->BackwardFrom({critic->layer("x").grad()});
  // The loss is (5 x - 1)^2, at x = 1 and at x = 3 z = 6.
  EXPECT_FLOAT_EQ(critic->params()[0]->grad().ToVector()[0], 2 * 4 * 1 + 2 * 29 * 6);
  EXPECT_FLOAT_EQ(generator->params()[0]->grad().ToVector()[0], 2 * 29 * 5 * 2);
  generator->Forward(true);
  generator->BackwardFrom({Full({1, 1}, 7, Device::Open())});
  EXPECT_FLOAT_EQ(generator->params()[0]->grad().ToVector()[0], 7 * 2);
  EXPECT_TRUE(
      Refuses([&] { generator->BackwardFrom({Full({2}, 0, device())}); }, "must be [1, 1]"));
}

TEST_P(OwnLoop, ABlockThatIsUsedTwiceHasOneSetOfParameters) {
  NetBuilder builder;
  builder.Input("a", {1, 1}).Input("b", {1, 1});
  builder.Add("name: 'again' same_as: 'tower' srclayers: 'b'");
  builder.Add(
      fmt::format("name: 'tower' srclayers: 'a' repeat: 2 layer {{ {} }}", Times("times", 2)));
  builder.Add("type: kMSELoss srclayers: ['tower', 'again']");
  const auto net = builder.Build(NetOptions{.device = device()});
  net->Feed(0, std::vector{3.0F}, {}, "a");
  net->Feed(0, std::vector{1.0F}, {}, "b");
  net->Forward(true);
  net->Backward();
  // The loss is (v w (a - b))^2, at v = w = 2.
  ASSERT_EQ(net->params().size(), 2);
  for (const Param* param : net->params()) {
    EXPECT_TRUE(param->name().starts_with("tower.")) << param->name();
    EXPECT_FLOAT_EQ(param->grad().ToVector()[0], 2 * 8 * 4);
  }
  const auto with = [&](const std::string& layer) {
    NetBuilder(builder).Add(layer).Build(NetOptions{.device = device()});
  };
  EXPECT_TRUE(Refuses([&] { with("same_as: 'towr'"); }, "did you mean \"tower\""));
  EXPECT_TRUE(Refuses([&] { with("same_as: 'tower' frozen: true"); }, "only a name"));
  EXPECT_TRUE(
      Refuses([&] { with("name: 'loop' layer { same_as: 'loop' }"); }, "leads back to itself"));
}

}  // namespace
}  // namespace singa::test
