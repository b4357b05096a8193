// Users' layers: derived gradients, host memory on a GPU, sub-layers, and the public checker.

#include <cmath>

#include "layers/layer_check.h"
#include "net/tallies.h"
#include "singa/job/net_builder.h"
#include "singa/singa.h"
#include "support/scripted_layer.h"

namespace singa::test {
namespace {

using Self = ScriptedLayer;
using Formula = std::function<Tensor(const Tensor&, const Tensor&)>;

/// A layer that puts out a formula of its two inputs.
std::string LayerOf(const Formula& formula) {
  return Self::Describe(
      {.forward =
           [=](Self& self) { Store(formula(self.input(0), self.input(1)), {self.output()}); },
       .setup =
           [=](Self& self) {
             const Tensor y = formula(Full(self.input_shape(0), 1, self.device()),
                                      Full(self.input_shape(1), 1, self.device()));
             self.DeclareOutput(y.shape().rank() == 0 ? Shape{1} : y.shape());
           }});
}

class UserLayerTest : public DeviceTest {
 protected:
  /// By the tests' own finite differences. The layer is there twice, so one of them must add.
  testing::AssertionResult IsRight(const std::string& layer, const Shape& a = {3, 4},
                                   const Shape& b = {3, 4}) const {
    const std::string use =
        "layer { srclayers: ['a', 'b'] " + layer + " } layer { user_type: 'Dot' }";
    return MatchesFiniteDifferences(*Build(Source("a", a) + Source("b", b) + use + use));
  }

  GradientReport Check(const std::string& layer,
                       const std::vector<CheckInput>& inputs = {{{3, 4}}}) const {
    return CheckLayerGradients(layer, inputs, {.device = GetParam()});
  }

  testing::AssertionResult CannotDerive(const Self::Script& forward, const std::string& why) const {
    return Refuses([&] { Check(Self::Describe({forward})); }, why);
  }
};
SINGA_ON_EVERY_DEVICE(UserLayerTest);

#define FORMULA(expression)                                                                 \
  std::pair<const char*, Formula>(                                                          \
      #expression, []([[maybe_unused]] const Tensor& a, [[maybe_unused]] const Tensor& b) { \
        return expression;                                                                  \
      })

TEST_P(UserLayerTest, ArithmeticIsDerivedThroughBroadcasts) {
  for (const auto& [text, formula] :
       {FORMULA(a + b), FORMULA(a - b), FORMULA(a * b * a), FORMULA(a / (b + 2)),
        FORMULA(Pow(a + 2, b)), FORMULA(Maximum(a, b) - 2 * Minimum(a, b)),
        FORMULA(Where(Less(a, b), a * a, b))}) {
    EXPECT_TRUE(IsRight(LayerOf(formula), {2, 1, 4}, {3, 1})) << text;
  }
}

TEST_P(UserLayerTest, EveryOtherOperationIsDerived) {
  for (const auto& [text, formula] :
       {FORMULA(Abs(a) + Sqrt(b + 2)), FORMULA(Exp(a) * Log(b + 2)), FORMULA(Sin(3 * a) + Cos(b)),
        FORMULA(Tanh(a) + Sigmoid(b) + Relu(a)), FORMULA(Gelu(a) + Silu(b) + Softplus(a)),
        FORMULA(Pow(a, 2) + Pow(b, 3) + Clamp(a, -0.5, 0.5)), FORMULA(a * Sign(b) + Floor(b)),
        FORMULA(Sum(a, 0) * Mean(b, 1)), FORMULA(Mean(a * b)),
        FORMULA(Max(a, 0) * Min(b, 1) + Max(b)), FORMULA(Softmax(a, 0) + LogSoftmax(b)),
        FORMULA(MatMul(a, Transpose(b))),
        FORMULA(MatMul(Slice(Transpose(a), 0, 1, 3), Slice(b, 1, 0, 2))),
        FORMULA(MatMul(Reshape(a, {3, 1, 2, 2}), Transpose(Reshape(b, {2, 3, 2})))),
        FORMULA(MatMul(Reshape(a, {2, 2, 3}), b)),
        FORMULA(Concat({a, Slice(b, 1, 1, 2), a * b}, 1)),
        FORMULA(Tanh(Reshape(Transpose(a), {3, 4})) * Exp(b.Slice(0, 1, 2).Broadcast({3, 4}))),
        FORMULA(Take(a, 0, ArgMax(b, 0))),
        FORMULA(Gather(a, 1, ArgMin(b, 1)) * OneHot(ArgMax(b, 0), 3).Reshape({3, 4}))}) {
    EXPECT_TRUE(IsRight(LayerOf(formula))) << text;
  }
}

TEST_P(UserLayerTest, ABranchThatSelectLeavesOutGivesNoNan) {
  for (const auto& [text, formula] :
       {FORMULA(Where(Greater(a, 0), Sqrt(a) + Log(a), b)),
        FORMULA(Where(Greater(a, 0), b / (Relu(a) + Sign(Relu(a))), b)),
        FORMULA(Where(Greater(a, 0), Pow(a, b + 2), b)),
        FORMULA(Where(Greater(a, 0), Relu(a) * Log(Relu(a)) + Sigmoid(Log(a)), b))}) {
    EXPECT_TRUE(IsRight(LayerOf(formula))) << text;
  }
}

TEST_P(UserLayerTest, DetachStopsAGradient) {
  const auto net = Build(Source("a", {1, 2}) + "layer { srclayers: ['a', 'a']" +
                         LayerOf([](auto& a, auto& b) { return a + Detach(Floor(b) - b); }) +
                         "} layer { name: 'dot' user_type: 'Dot' }");
  Propagate(*net);
  EXPECT_TRUE(Near(GradientsOf(*net).at("a.value"), DotWeights("dot", 2)));
}

TEST_P(UserLayerTest, StoresMayAddOverwriteAndGoThroughTheLayersOwnTensors) {
  EXPECT_TRUE(IsRight(Self::Describe({[](Self& self) {
    if (!self.kept.defined()) self.kept = Tensor::Empty({3, 4}, self.device());
    Store(self.input(0) * self.input(1), {self.kept});
    Store(Exp(self.input(0)), {self.output()});
    Store(self.kept.Slice(0, 0, 1), {self.output().Slice(0, 1, 3)});
    Store(Full({}, 7, self.device()), {self.output().Slice(1, 0, 1)});
    Store(Sin(self.input(1)), {self.output(), Write::kAdd});
  }})));
}

TEST_P(UserLayerTest, ItsCodeRunsInEveryPassSoItMayBranchAndCount) {
  const auto net =
      Build(Source("a", {1}) + "layer {" + Self::Describe({[calls = 0](Self& self) mutable {
              const bool negative = self.input().ToVector()[0] < 0;
              Store(self.input() * (negative ? 0.5 : ++calls), {self.output()});
            }}) +
            "} layer { name: 'dot' user_type: 'Dot' }");
  for (const auto& [value, slope] : {std::pair(1.0, 1.0), {-1, 0.5}, {1, 2}}) {
    Assign(ParamOf(*net, "a.value").data(), {value});
    Propagate(*net);
    EXPECT_TRUE(Near(GradientsOf(*net).at("a.value"), {slope * DotWeights("dot", 1)[0]}));
  }
}

TEST_P(UserLayerTest, AGradientThatCannotBeDerivedIsAnErrorAndNeverZero) {
  EXPECT_TRUE(
      CannotDerive([](Self& self) { std::copy_n(self.input().data(), 12, self.output().data()); },
                   "by tensor operations alone"));
  EXPECT_TRUE(CannotDerive(
      [](Self& self) {
        Store(Tensor::FromValues({3, 4}, self.input().ToVector(), self.device()), {self.output()});
      },
      "by tensor operations alone"));
  EXPECT_TRUE(CannotDerive(
      [](Self& self) {
        const Tensor y = Exp(self.input());
        Store(y + 1, {y});
        Store(y, {self.output()});
      },
      "Clone that tensor"));
  EXPECT_TRUE(CannotDerive(
      [](Self& self) {
        const Tensor mask = Full({4}, 1, self.device());
        const Tensor y = self.input() * mask;
        mask.Assign(std::vector<float>(4));
        Store(y + mask, {self.output()});
      },
      "Clone that tensor"));
  EXPECT_TRUE(CannotDerive(
      [](Self& self) {
        Store(Tanh(self.input()), {self.output()});
        self.output().data()[0] = 0;
      },
      "open to the host"));
  const auto in_scratch = [](Self& self) {
    const Tensor twice = self.workspace().scratch.Carve(0, {3, 4});
    Store(2 * self.input(), {twice});
    Store(twice * twice, {self.output()});
  };
  EXPECT_TRUE(Refuses(
      [&] { Check(Self::Describe({.forward = in_scratch, .memory = {.scratch_bytes = 48}})); },
      "scratch memory"));
  EXPECT_TRUE(CannotDerive([](Self& self) { Add(self.input(), Transpose(self.input())); },
                           "layer \"scripted"));
}

TEST_P(UserLayerTest, HostLoopsAndOperationsMixOnAnyDeviceWithOneNoticeOnAGpu) {
  // y = 3 (a^2 + b), by way of a host loop, an operation, and a host loop on an overlapping view.
  const std::string layer =
      Self::Describe({.forward =
                          [](Self& self) {
                            float* const y = self.output().data();
                            for (int i = 0; i < 12; ++i)
                              y[i] = std::pow(self.input(0).data()[i], 2.0F);
                            Store(self.input(1), {self.output(), Write::kAdd});
                            for (int i = 0; i < 4; ++i) y[i] *= self.kept.data()[0];
                            for (int i = 0; i < 8; ++i) self.output().Slice(0, 1, 3).data()[i] *= 3;
                          },
                      .backward =
                          [](Self& self) {
                            float* const da = self.input_grad(0).tensor.data();
                            for (int i = 0; i < 12; ++i)
                              da[i] += 6 * self.input(0).data()[i] * self.output_grad().data()[i];
                            Store(3 * self.output_grad(), self.input_grad(1));
                          },
                      .setup =
                          [](Self& self) {
                            self.kept = Tensor::Empty({1}, self.device());
                            *self.kept.data() = 3;
                            self.DeclareOutput({3, 4});
                          }});
  EXPECT_TRUE(IsRight(layer));
  Names notices;
  const auto net =
      Build(Source("a", {3, 4}) + "layer { name: 'raw' srclayers: ['a', 'a']" + layer +
                "} layer { user_type: 'Dot' }",
            {.on_notice = [&](const std::string& notice) { notices.push_back(notice); }});
  Propagate(*net);
  Propagate(*net);
  ASSERT_EQ(notices.size(), device()->asynchronous() ? 1U : 0U);
  for (const std::string& notice : notices)
    EXPECT_TRUE(Contains(notice, "\"raw\" works on host memory"));
}

TEST_P(UserLayerTest, ItBuildsOnBuiltInLayersWhoseParametersAreTrained) {
  const auto with = [](const std::string& pooling) {
    return Self::Describe(
        {.forward = [](Self& self) { Store(self.input(3) * Mean(self.input(1)), {self.output()}); },
         .setup =
             [=](Self& self) {
               const size_t conv = self.DeclareSubLayer(
                   "name: 'conv' type: kConvolution convolution_conf { num_filters: 2 }");
               self.DeclareOutput(self.input_shape(
                   self.DeclareSubLayer("type: kPooling pooling_conf {" + pooling + "}", {conv})));
             }});
  };
  EXPECT_TRUE(IsRight(with("pool: AVG kernel: 2"), {2, 3, 6, 6}));
  const auto build = [&](const std::string& pooling) {
    return Build(Source("a", {2, 3, 6, 6}) + "layer { name: 'mine' srclayers: ['a', 'a']" +
                 with(pooling) + "}");
  };
  EXPECT_EQ(ParamOf(*build("kernel: 2"), "mine.conv.weight").shape(), (Shape{2, 3, 3, 3}));
  EXPECT_TRUE(Refuses([&] { build("kernel: 0"); }, "kernel is 0"));
  EXPECT_TRUE(Refuses([&] { build("kernal: 2"); }, "did you mean \"kernel\""));
}

class HalfSquareLoss final : public LossLayer {
 public:
  void ComputeFeature(bool /*training*/, Sources /*srclayers*/) override {
    SetLoss(Pow(input(0) - Reshape(input(1), input_shape()), 2) / 2);
  }
};
SINGA_REGISTER(HalfSquareLoss);

class CrossEntropyLoss final : public ClassifierLoss {
 public:
  void ComputeFeature(bool /*training*/, Sources /*srclayers*/) override {
    SetLoss(-OneHot(input(1), input_shape()[1]) * LogSoftmax(input()));
  }
};
SINGA_REGISTER(CrossEntropyLoss);

TEST_P(UserLayerTest, LossesTrainAsTheBuiltInOnesWithWeightsAndAccumulation) {
  for (const auto& [outputs, ours, theirs] : {std::tuple(1, "kEuclideanLoss", "HalfSquareLoss"),
                                              {3, "kSoftmaxLoss", "CrossEntropyLoss"}}) {
    const auto net = [this, count = outputs](const std::string& loss) {
      return Trainer(
          "updater { accumulate: 3 learning_rate { base_lr: 0.3 } }",
          RandomInput(4, {5}) + fmt::format("layer {{ type: kInnerProduct innerproduct_conf {{ "
                                            "num_output: {} }} }} layer {{ {} loss_weight: 0.5 }}",
                                            count, loss),
          device());
    };
    Trainer builtin = net(fmt::format("type: {}", ours));
    Trainer user = net(fmt::format("user_type: '{}'", theirs));
    EXPECT_TRUE(Near(user.Train(4), builtin.Train(4))) << theirs;
    EXPECT_TRUE(Near(ValuesOf(user.net()), ValuesOf(builtin.net()))) << theirs;
    EXPECT_EQ(user.net().tallies().Read().back().count,
              builtin.net().tallies().Read().back().count);
    EXPECT_NEAR(user.net().tallies().Read().back().sum, builtin.net().tallies().Read().back().sum,
                1e-4);
  }
  EXPECT_TRUE(Refuses(
      [&] { Check("user_type: 'CrossEntropyLoss'", {{.shape = {2, 3}, .labels = {0, 3}}}); },
      "row 2 has the label 3"));
}

/// y = x^2, with that backward pass.
std::string SquareWith(const Self::Script& backward) {
  return Self::Describe(
      {[](Self& self) { Store(self.input() * self.input(), {self.output()}); }, backward});
}

TEST_P(UserLayerTest, TheCheckerFindsEachKindOfWrongGradient) {
  const auto right = [](Self& self) { return 2 * self.input() * self.output_grad(); };
  EXPECT_TRUE(
      Check(SquareWith([&](Self& self) { Store(right(self), self.input_grad()); })).passed());
  const std::vector<std::pair<Self::Script, std::string>> faults = {
      {[&](Self& self) { Store(1.03 * right(self), self.input_grad()); },
       "finite differences give"},
      {[](Self& self) { Store(2 * self.input(), self.input_grad()); }, "finite differences give"},
      {[](Self&) {}, "its gradient is 0,"},
      {[&](Self& self) {
         Store(right(self).Slice(0, 0, 2), {self.input_grad().tensor.Slice(0, 0, 2), Write::kAdd});
       },
       "its gradient is 0,"},
      {[&](Self& self) { Store(right(self) / 0, self.input_grad()); }, "not finite"},
      {[&](Self& self) { Store(right(self), {self.input_grad().tensor}); }, "must add to it"}};
  for (const auto& [backward, message] : faults) {
    const GradientReport report = Check("name: 'mine'" + SquareWith(backward));
    EXPECT_FALSE(report.passed()) << message;
    EXPECT_TRUE(Contains(report.ToString(), "layer \"mine\""));
    EXPECT_TRUE(Contains(report.ToString(), message));
  }
}

TEST_P(UserLayerTest, TheCheckerSeesPastFirstValuesFalsePromisesAndNoise) {
  const auto says = [&](const Self::Scripts& scripts, const std::string& message) {
    const GradientReport report = Check(Self::Describe(scripts));
    EXPECT_FALSE(report.passed()) << message;
    EXPECT_TRUE(Contains(report.ToString(), message));
  };
  says({.forward =
            [](Self& self) { Store(self.GetParams()[0]->data() * self.input(), {self.output()}); },
        .backward =
            [](Self& self) {
              Store(self.output_grad(), self.input_grad());  // Right only while the factor is 1.
              Store(self.output_grad() * self.input(), {self.GetParams()[0]->grad(), Write::kAdd});
            },
        .setup =
            [](Self& self) {
              self.DeclareParam({.role = "gain", .shape = {1}, .constant = 1});
              self.DeclareOutput({3, 4});
            }},
       "input 0: at element");
  const auto square = [](Self& self) { Store(self.input() * self.input(), {self.output()}); };
  const auto add = [](Self& self) {
    Store(2 * self.input() * self.output_grad(), {self.input_grad().tensor, Write::kAdd});
  };
  says({.forward = square, .backward = add, .memory = {.backward_inputs = 0}},
       "MemoryUse gives up");
  says({.forward = square, .backward = add, .memory = {.obeys_sinks = true}}, "obeys_sinks");
  says({[calls = 0](Self& self) mutable { Store(self.input() + ++calls, {self.output()}); }},
       "two results");
}

TEST_P(UserLayerTest, TheCheckerFindsALossThatDividesByItsOwnRows) {
  const auto loss = [](bool by_rows) {
    return Self::Describe(
        {.forward = [](Self& self) { self.SetMean(0, self.input()); },
         .backward =
             [=](Self& self) {
               Store(Full({}, by_rows ? 1.0F / 3 : self.loss_scale(), self.device()),
                     self.input_grad());
             },
         .setup = [](Self& self) { self.DeclareMetric("loss"); },
         .traits = {.role = LayerRole::kLoss}});
  };
  EXPECT_TRUE(Check(loss(false)).passed());
  EXPECT_TRUE(Contains(Check(loss(true)).ToString(), "multiply by loss_scale()"));
}

TEST_P(UserLayerTest, AFedBatchReplacesWhatWasFedBack) {
  const auto net =
      NetBuilder()
          .Input("x", {1, 1})
          .Add("name: 'next' type: kTanh")
          .Add("type: kFeedback srclayers: 'x' srclayers: 'next'")
          .Build(NetOptions{.phase = NetPhase::kTest, .device = device(), .keep = {"next"}});
  for (const float x : {1.0F, -2.0F}) {
    net->Feed(0, {&x, 1});
    net->Forward(false);
    EXPECT_NEAR(Read(net->layer("next").data())[0], std::tanh(x), 1e-5);
  }
}

TEST_P(UserLayerTest, AMetricCannotTakeAKeyOfTheMetricsLine) {
  for (const std::string name : {"step", "phase", "samples", "lr", ""}) {
    const std::string layer = ScriptedLayer::Describe(
        {.forward = [](Self&) {}, .setup = [name](Self& self) { self.DeclareMetric(name); }});
    EXPECT_TRUE(Refuses([&] { Build(Source("x", {2, 3}) + "layer {" + layer + "}"); },
                        "a metric cannot be named \"" + name + "\""));
  }
}

TEST_P(UserLayerTest, TheCheckerDoesNotBlameKinksTiesOrScale) {
  std::vector<float> half_zeros(2 * 5 * 5), huge(12), tiny(12);
  for (size_t i = 0; i < half_zeros.size(); i += 7) half_zeros[i] = static_cast<float>(i + 1);
  for (size_t i = 0; i < 12; ++i)
    huge[i] = 1e8F * (tiny[i] = 1e-4F * static_cast<float>(i % 5 + 1));
  for (const char* layer : {"type: kReLU", "type: kPooling pooling_conf { stride: 1 }"}) {
    EXPECT_TRUE(Check(layer, {{{2, 1, 5, 5}, half_zeros}}).passed()) << layer;
  }
  const std::string logarithm =
      Self::Describe({[](Self& self) { Store(Log(self.input()), {self.output()}); }});
  for (const std::vector<float>& values : {huge, tiny})
    EXPECT_TRUE(Check(logarithm, {{{3, 4}, values}}).passed());
}

}  // namespace
}  // namespace singa::test
