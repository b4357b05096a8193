// What a program meets that builds a net, and runs it in a loop of its own.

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
    for (const Param* param : net->params()) gradients[param->name()] = Read(param->grad());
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
  EXPECT_TRUE(Near(GradientsOfTowers("PullOneWay", "frozen: true"), first));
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

TEST_P(OwnLoop, ANetForPredictionIsRefusedWithWhatToDoInstead) {
  EXPECT_TRUE(Refuses([&] { Chain({})->ForPhase(NetPhase::kPredict, 1); }, "Model::Load"));
}

}  // namespace
}  // namespace singa::test
