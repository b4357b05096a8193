// From a job's text to a graph: names, blocks, phases, and which gradients it needs.

#include <cmath>

#include "layers/layer_check.h"
#include "net/layer_passes.h"
#include "net/layer_state.h"
#include "singa/net/registry.h"
#include "train/performance_totals.h"

namespace singa::test {
namespace {

class GraphTest : public DeviceTest {
 protected:
  /// Each layer with its sources, as in "add1(x,tanh1)".
  Names Wiring(const std::string& layers, NetPhase phase = NetPhase::kTrain) const {
    const auto net = Build(layers, {.phase = phase, .fuse = false});
    Names wiring;
    for (const Layer* layer : net->layers()) {
      std::string sources;
      for (const Layer* source : layer->srclayers()) {
        sources += (sources.empty() ? "" : ",") + source->name();
      }
      wiring.push_back(sources.empty() ? layer->name() : layer->name() + "(" + sources + ")");
    }
    return wiring;
  }
};
SINGA_ON_EVERY_DEVICE(GraphTest);

std::string SourceX() { return Source("x", {2, 3}); }

TEST_P(GraphTest, UnnamedLayersAreCountedByTypeAndAvoidWrittenNames) {
  EXPECT_EQ(
      Wiring(SourceX() + R"(layer { type: kReLU } layer { type: kBatchNorm } layer { type: kReLU }
                           layer { name: "relu2" type: kTanh } layer { user_type: "Square" })"),
      (Names{"x", "relu1(x)", "batchnorm1(relu1)", "relu3(batchnorm1)", "relu2(relu3)",
             "square1(relu2)"}));
}

TEST_P(GraphTest, SourcesMayComeLaterInTheText) {
  EXPECT_EQ(
      Wiring("layer { type: kReLU srclayers: 't' } layer { name: 't' type: kTanh srclayers: 'x' }" +
             SourceX()),
      (Names{"x", "t(x)", "relu1(t)"}));
}

TEST_P(GraphTest, NamesAreGivenBeforeThePhaseIsChosenAndSourcesAfter) {
  const std::string net = SourceX() + R"(layer { type: kTanh include: kTrain } layer { type: kTanh }
      layer { exclude: kTrain exclude: kVal layer { type: kReLU } } layer { type: kSigmoid })";
  EXPECT_EQ(Wiring(net), (Names{"x", "tanh1(x)", "tanh2(tanh1)", "sigmoid1(tanh2)"}));
  EXPECT_EQ(Wiring(net, NetPhase::kValidation), (Names{"x", "tanh2(x)", "sigmoid1(tanh2)"}));
  EXPECT_EQ(Wiring(net, NetPhase::kTest),
            (Names{"x", "tanh2(x)", "block1.relu1(tanh2)", "sigmoid1(block1.relu1)"}));
}

TEST_P(GraphTest, PhasesHaveTheirOwnInputsAndShareParameters) {
  const std::string text = R"(
      layer { name: "data" type: kRandomInput include: kTrain store_conf { batchsize: 4 shape: 5 } }
      layer { name: "data" type: kRandomInput include: kTest store_conf { batchsize: 7 shape: 5 } }
      layer { name: "fc" type: kInnerProduct innerproduct_conf { num_output: 10 } }
      layer { type: kSoftmaxLoss })";
  const auto train = Build(text);
  const auto test = train->ForPhase(NetPhase::kTest);
  const auto smaller = test->WithBatchSize(2);
  const auto kept =
      Build(text, {.keep = {"softmaxloss1"}})->ForPhase(NetPhase::kPredict, 3, {"fc"});
  EXPECT_EQ(kept->options().keep, std::vector<std::string>{"fc"});
  EXPECT_EQ(kept->layer("fc").shape(), (Shape{3, 10}));
  EXPECT_EQ(train->batch_size(), 4);
  EXPECT_EQ(test->batch_size(), 7);
  EXPECT_EQ(smaller->layer("fc").shape(), (Shape{2, 10}));
  EXPECT_TRUE(
      smaller->layer("fc").GetParams()[0]->data().IsSameView(ParamOf(*train, "fc.weight").data()));
  EXPECT_TRUE(Refuses([&] { test->Backward(); }, "only a training net"));
}

TEST_P(GraphTest, APredictingNetKeepsWhatItsWeightiestLossNeeds) {
  const std::string text = RandomInput(2, {3}) + R"(
      layer { name: "main" type: kTanh } layer { name: "loss" type: kSoftmaxLoss }
      layer { type: kAccuracy }
      layer { type: kSigmoid } layer { type: kSoftmaxLoss loss_weight: 0.3 })";
  EXPECT_EQ(Wiring(text, NetPhase::kPredict), (Names{"data", "main(data)", "loss(main)"}));
  EXPECT_EQ(Build(text, {.phase = NetPhase::kPredict})->layer("loss").state().probabilities,
            Probabilities::kSoftmax);
}

TEST_P(GraphTest, RepeatedResidualBlocksChain) {
  const std::string text = SourceX() +
                           "layer { name: 'b' repeat: 2 residual: true layer { type: kTanh } } "
                           "layer { name: 'dot' user_type: 'Dot' }";
  EXPECT_EQ(Wiring(text),
            (Names{"x", "b.0.tanh1(x)", "b.0.residual(b.0.tanh1,x)", "b.1.tanh1(b.0.residual)",
                   "b.1.residual(b.1.tanh1,b.0.residual)", "dot(b.1.residual)"}));
  const auto net = Build(text);
  net->Forward(false);
  Values y = ValuesOf(*net).at("x.value");
  for (int copy = 0; copy < 2; ++copy) {
    for (double& value : y) value += std::tanh(value);
  }
  EXPECT_TRUE(Near(SeenBy(*net, "dot").values, y));
}

TEST_P(GraphTest, AShortcutReadsTheBlocksInput) {
  EXPECT_EQ(
      Wiring(SourceX() + "layer { name: 'b' layer { type: kTanh } shortcut { type: kTanh } }"),
      (Names{"x", "b.tanh1(x)", "b.tanh2(x)", "b.residual(b.tanh1,b.tanh2)"}));
}

TEST_P(GraphTest, SourcesAreLookedUpFromTheInnermostBlockOutwards) {
  EXPECT_EQ(Wiring(SourceX() + R"(
      layer { name: "a" type: kTanh }
      layer { name: "b" repeat: 2
        layer { name: "a" type: kReLU }
        layer { name: "c" layer { name: "sum" type: kAdd srclayers: ["a", "x"] } } }
      layer { name: "end" type: kAdd srclayers: ["a", "b", "b.0", "b.1.a"] })"),
            (Names{"x", "a(x)", "b.0.a(a)", "b.0.c.sum(b.0.a,x)", "b.1.a(b.0.c.sum)",
                   "b.1.c.sum(b.1.a,x)", "end(a,b.1.c.sum,b.0.c.sum,b.1.a)"}));
}

TEST_P(GraphTest, EachCopyOfABlockHasItsOwnParameters) {
  const auto net = Build(SourceX() + R"(layer { name: "b" repeat: 2
      layer { type: kInnerProduct innerproduct_conf { num_output: 3 } param { name: "w" } }
      layer { name: "tied" type: kInnerProduct innerproduct_conf { num_output: 3 bias_term: false }
              param { share_from: "w" } } })");
  const NamedValues values = ValuesOf(*net);
  EXPECT_EQ(values.size(), 5U);
  EXPECT_NE(values.at("b.0.w"), values.at("b.1.w"));
  EXPECT_TRUE(values.contains("b.1.innerproduct1.bias"));
  EXPECT_EQ(net->layer("b.1.tied").GetParams()[0]->name(), "b.1.w");
}

TEST_P(GraphTest, ALossDoesNotChangeWhatTheNextLayerReads) {
  EXPECT_EQ(Wiring(SourceX() + "layer { user_type: 'Dot' } layer { type: kTanh }"),
            (Names{"x", "dot1(x)", "tanh1(x)"}));
}

TEST_P(GraphTest, BadGraphsAreRefusedWithTheirPlace) {
  const std::map<std::string, std::string> messages = {
      {"layer { name: 'a' type: kTanh srclayers: 'b' } layer { name: 'b' type: kTanh }",
       "layer[1].srclayers: the net has a cycle"},
      {"layer { name: 'b' srclayers: 'b' layer { type: kTanh } }", "cycle"},
      {"layer { name: 'hidden' type: kTanh } layer { type: kTanh srclayers: 'hiden' }",
       "did you mean \"hidden\""},
      {"layer { layer { type: kTanh srclayers: 'y' } }", "layer[1].layer[0].srclayers[0]: "},
      {"layer { name: 'x' type: kTanh }", "layer[1].name: two layers"},
      {"layer { user_type: 'Sqare' }", "did you mean \"Square\""},
      {"layer { name: 'a' }", "layer[1]: this layer needs a type"},
      {"layer { type: kAdd }", "at least 2 sources"},
      {"layer { type: kTanh srclayers: 'x:1' }", "output 1 of \"x\", which has 1"},
      {"layer { type: kSoftmaxLoss }", "it needs labels"},
      {"layer { type: kTanh include: kTrain exclude: kTest }", "not both"}};
  for (const auto& entry : messages) {
    EXPECT_TRUE(Refuses([&] { Build(SourceX() + entry.first); }, entry.second));
  }
}

/// A layer without a gradient. Training through it throws.
class ForwardOnlyLayer final : public Layer {
 public:
  void Setup(const LayerProto& /*proto*/, Sources /*srclayers*/) override {
    DeclareOutput(input_shape());
  }
  void ComputeFeature(bool /*training*/, Sources /*srclayers*/) override {
    Assign(output(), Read(input()));
  }
};
SINGA_REGISTER_AS(ForwardOnlyLayer, "ForwardOnly");

TEST_P(GraphTest, GradientsThatNobodyNeedsAreSkipped) {
  const auto build = [&](bool frozen) {
    return Build(RandomInput(2, {3}) + fmt::format("layer {{ frozen: {} ", frozen) + R"(
          type: kInnerProduct innerproduct_conf { num_output: 3 } }
        layer { name: "early" user_type: "ForwardOnly" }
        layer { name: "fc" type: kInnerProduct innerproduct_conf { num_output: 3 } }
        layer { type: kSoftmaxLoss }
        layer { user_type: "ForwardOnly" } layer { type: kSoftmaxLoss loss_weight: 0 })");
  };
  const auto net = build(true);
  EXPECT_TRUE(MatchesFiniteDifferences(*net));
  EXPECT_FALSE(net->layer("early").grad().defined());
  EXPECT_TRUE(net->layer("fc").state().output(0).grad.defined());
  EXPECT_TRUE(
      Refuses<Error>([&] { Propagate(*build(false)); }, "layer \"early\": ForwardOnly has no"));
}

TEST_P(GraphTest, ASharedGradientIsFinishedByItsFirstLayer) {
  const auto net = Build(RandomInput(2, {3}) + R"(
      layer { name: "a" type: kInnerProduct innerproduct_conf { num_output: 3 bias_term: false } }
      layer { name: "b" type: kInnerProduct innerproduct_conf { num_output: 3 }
              param { share_from: "a.weight" } }
      layer { type: kSoftmaxLoss })");
  net->LoadBatch({});
  net->Forward(true);
  Names finished;
  for (size_t i = net->layers().size(); i-- > 0;) {
    Layer& layer = *net->layers()[i];
    for (const Param* param : BackwardLayer(layer)) {
      finished.push_back(layer.name() + " " + param->name());
    }
  }
  EXPECT_EQ(finished, (Names{"b b.bias", "a a.weight"}));
}

TEST_P(GraphTest, PerformanceWeighsLossesAndCountsEachSampleOnce) {
  // The samples are the scores. Rows 0, 1 and 4 are right.
  const IdxData data({{5, 2}, {1, 0, 0, 2, 3, 0, 0, 1, 0, 4}}, {0, 1, 1, 0, 1});
  const auto net = Build(data.Input(3) + R"(
      layer { name: "main" type: kSoftmaxLoss loss_weight: 2 }
      layer { name: "aux" type: kSoftmaxLoss loss_weight: 0.5 softmaxloss_conf { topk: 2 } })");
  const auto rest = net->WithBatchSize(2);
  Performance performance(*net);
  Propagate(*net);
  performance.Update();
  Propagate(*rest, {.first_sample = 3});
  performance.Update(*rest);

  const auto loss = [](double lead) { return std::log1p(std::exp(-lead)); };
  const double mean = (loss(1) + loss(2) + loss(-3) + loss(-1) + loss(4)) / 5;
  NamedValues metrics;
  for (const Metric& metric : performance.metrics()) metrics[metric.name] = {metric.value};
  EXPECT_TRUE(Near(metrics, {{"loss", {2.5 * mean}},
                             {"accuracy", {0.6}},
                             {"main.loss", {mean}},
                             {"main.accuracy", {0.6}},
                             {"aux.loss", {mean}},
                             {"aux.accuracy", {1}}}));
  EXPECT_EQ(performance.totals().samples, 5);
  EXPECT_NEAR(performance.last_loss(), 2.5 * (loss(-1) + loss(4)) / 2, 1e-6);

  Performance restored(*net);
  restored.Restore(performance.totals());
  EXPECT_EQ(restored.ToString(), performance.ToString());
  performance.Reset();
  EXPECT_EQ(performance.totals().samples, 0);
  EXPECT_TRUE(Contains(performance.ToString(), "loss = 0.000000, accuracy = 0.000000"));
}

TEST_P(GraphTest, EachEvaluationWithFeedbackStartsFromItsData) {
  const auto net = Build(RandomInput(2, {3}) + R"(
      layer { name: "next" type: kTanh }
      layer { type: kFeedback srclayers: "data" srclayers: "next" })",
                         {.phase = NetPhase::kTest, .keep = {"next"}});
  const auto run = [&](int64_t first_sample) {
    net->LoadBatch({.first_sample = first_sample});
    net->Forward(false);
    return Read(net->layer("next").data());
  };
  const Values first = run(0);
  EXPECT_NEAR(run(2)[0], std::tanh(first[0]), 1e-5);
  EXPECT_EQ(run(0), first);
}

TEST_P(GraphTest, ANetOfShapesOnlyTakesNoMemoryAndRefusesToRun) {
  NetSetup shapes;
  shapes.shapes_only = true;
  const auto net = BuildAs(RandomInput(4, {2, 8, 8}) + R"(
      layer { name: "conv" type: kConvolution convolution_conf { num_filters: 5 } }
      layer { type: kSoftmaxLoss })",
                           shapes);
  EXPECT_EQ(net->layer("conv").shape(), (Shape{4, 5, 6, 6}));
  EXPECT_EQ(net->arena_bytes(), 0U);
  EXPECT_TRUE(Refuses([&] { net->LoadBatch({}); }, "shapes_only"));
  EXPECT_TRUE(Refuses([&] { net->Forward(true); }, "shapes_only"));
  EXPECT_TRUE(Refuses([&] { net->Backward(); }, "shapes_only"));
}

}  // namespace
}  // namespace singa::test
