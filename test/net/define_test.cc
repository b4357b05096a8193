// Layers of a user's that override Define. test/cli/plugins_test.cc splits and exports some.

#include <numeric>

#include "layers/layer_check.h"
#include "net/layer_state.h"
#include "net/tallies.h"
#include "singa/net/loss_layer.h"
#include "singa/net/registry.h"
#include "singa/ops/ops.h"

// NOLINTNEXTLINE(bugprone-suspicious-include): the example's classes are the ones under test.
#include "../../examples/custom_layer/layers.cc"
#include "backend/gpu_test.h"

namespace singa::test {
namespace {

std::function<void(Graph&)> definition;

class Defined final : public Layer {
 public:
  static constexpr LayerTraits kTraits = {.max_sources = 2};

  void Define(Graph& graph) override { definition(graph); }
};
SINGA_REGISTER(Defined);

class DefinedClassifier final : public ClassifierLoss {
 public:
  void Define(Graph& graph) override { SetLoss(CrossEntropy(graph.input(0), graph.input(1))); }
};
SINGA_REGISTER(DefinedClassifier);

class ForgetfulLoss final : public LossLayer {
 public:
  void Define(Graph& /*graph*/) override {}
};
SINGA_REGISTER(ForgetfulLoss);

constexpr const char* kSwiGlu =
    "layer { name: 'mlp' user_type: 'SwiGLU' user_conf { hidden: 64 } }";
constexpr const char* kSwiGluOfBuiltins = R"(
    layer { name: 'mlp'
      layer { name: 'gate' type: kDense innerproduct_conf { num_output: 64 bias_term: false } }
      layer { name: 'on' type: kSiLU }
      layer { name: 'up' type: kDense srclayers: 'norm' innerproduct_conf { num_output: 64 bias_term: false } }
      layer { type: kMultiply srclayers: ['on', 'up'] }
      layer { name: 'down' type: kDense innerproduct_conf { num_output: 16 bias_term: false } } })";

std::string Blocks(const std::string& mlp, const std::string& more = "") {
  return RandomInput(8, {12, 16}) +
         "layer { name: 'block' repeat: 6 residual: true layer { name: 'norm' type: kRMSNorm } " +
         mlp + more + " } layer { name: 'dot' user_type: 'Dot' }";
}

std::string OpsOf(const NeuralNet& net) {
  std::string names;
  for (const Layer* layer : net.layers()) {
    for (const auto& node : layer->state().subgraph->nodes) {
      const bool narrow =
          !node->outputs.empty() && node->outputs[0]->format.dtype == DType::kBFloat16;
      names += fmt::format("{}{} ", node->op->traits().name, narrow ? "16" : "");
    }
  }
  return names;
}

void ExpectSameNets(NeuralNet& defined, NeuralNet& builtin) {
  Propagate(defined);
  Propagate(builtin);
  EXPECT_EQ(OpsOf(defined), OpsOf(builtin));
  EXPECT_EQ(defined.arena_bytes(), builtin.arena_bytes());
  EXPECT_EQ(GradientsOf(defined), GradientsOf(builtin));
}

class DefineTest : public DeviceTest {
 protected:
  std::unique_ptr<NeuralNet> BuildDefined(const Shape& x, const NetSetup& setup = {}) const {
    return BuildAs(
        RandomInput(x[0], {1}) + Source("x", x) +
            "layer { name: 'mine' user_type: 'Defined' } layer { name: 'dot' user_type: 'Dot' }",
        setup);
  }
};
SINGA_ON_EVERY_DEVICE(DefineTest);

TEST_P(DefineTest, ASwiGluIsTheGraphOfItsBuiltInLayersAndIsRecomputedAlike) {
  const auto kept = Build(Blocks(kSwiGlu));
  ExpectSameNets(*kept, *Build(Blocks(kSwiGluOfBuiltins)));
  const auto recomputed = Build(Blocks(kSwiGlu, "recompute: true"));
  ExpectSameNets(*recomputed, *Build(Blocks(kSwiGluOfBuiltins, "recompute: true")));
  EXPECT_EQ(GradientsOf(*recomputed), GradientsOf(*kept));
  EXPECT_LT(recomputed->arena_bytes(), kept->arena_bytes() / 2);
  EXPECT_EQ(kept->layer("block.0.mlp").flops(), 3 * 2 * 8 * 12 * 16 * 64);
}

TEST_P(DefineTest, FusesWithinALayerAndDropsWhatNothingReads) {
  definition = [](Graph& graph) {
    const auto vector = [&](const char* role, bool statistic) {
      return graph.AddParam({.role = role, .shape = {3}, .constant = 1, .statistic = statistic});
    };
    const Tensor x = graph.input();
    const Tensor y =
        Convolution(x, graph.AddParam({.role = "filter", .shape = {3, 3, 1, 1}, .fan_in = 3}));
    Exp(Tanh(y));
    const Tensor weight = vector("weight", false);
    const Tensor bias = vector("bias", false);
    graph.AddOutput(
        Relu(BatchNorm(y, weight, bias, vector("mean", true), vector("variance", true)) + x));
  };
  const auto net = BuildDefined({4, 3, 2, 2});
  EXPECT_EQ(OpsOf(*net), "Produce Produce Opaque Copy Convolution BatchNorm Copy Opaque ");
  EXPECT_TRUE(MatchesFiniteDifferences(*net));
}

TEST_P(DefineTest, AnOutputMayBeAnInputOrAParameterOrAlsoBeReadWithin) {
  definition = [](Graph& graph) {
    const Tensor table = graph.AddParam({.role = "table", .shape = {4, 3}, .fan_in = 1});
    const Tensor y = Tanh(graph.input() * table) * table + Sum(table, 1) * graph.input();
    for (const Tensor& output : {y, graph.input(), table, y, y * y}) graph.AddOutput(output);
  };
  std::string text =
      RandomInput(4, {1}) + Source("x", {4, 3}) + "layer { name: 'mine' user_type: 'Defined' }";
  for (int i = 0; i < 5; ++i)
    text += fmt::format("layer {{ name: 'dot{0}' user_type: 'Dot' srclayers: 'mine:{0}' }}", i);
  EXPECT_TRUE(MatchesFiniteDifferences(*Build(text)));
}

TEST_P(DefineTest, TheTrainingFlagAndRandomNumbersChangeAtRunTime) {
  definition = [](Graph& graph) {
    const Tensor x = graph.input();
    graph.AddOutput(Where(graph.training(), NormalLike(x) - NormalLike(x), 7));
  };
  const auto net = BuildDefined({50, 40});
  const auto seen = [&](int64_t step, bool training) {
    net->LoadBatch({.step = step});
    net->Forward(training);
    return SeenBy(*net, "dot").values;
  };
  EXPECT_EQ(seen(0, false), Values(2000, 7));
  const Values first = seen(0, true);
  EXPECT_NEAR(std::inner_product(first.begin(), first.end(), first.begin(), 0.0) / 2000, 2, 0.2);
  EXPECT_EQ(seen(0, true), first);
  EXPECT_NE(seen(1, true), first);
}

TEST_P(DefineTest, WorkersDoNotShareTheSamplesOfALayerThatMixesThem) {
  NetSetup shared;
  shared.share.workers = 2;
  definition = [](Graph& graph) { graph.AddOutput(graph.input() - Mean(graph.input(), 0)); };
  EXPECT_TRUE(
      Refuses([&] { BuildDefined({4, 3}, shared); }, "it needs all the samples of a batch"));
  definition = [](Graph& graph) {
    graph.AddOutput(
        MatMul(graph.input(), Transpose(graph.AddParam({.role = "w", .shape = {2, 3}}))));
  };
  EXPECT_EQ(BuildDefined({4, 3}, shared)->layer("mine").partition_dimension(), 0);
}

TEST_P(DefineTest, ALossIsTheBuiltInOneOverSeveralMicroBatches) {
  const auto run = [&](const std::string& loss) {
    const auto net = Build(RandomInput(4, {5}) +
                               "layer { type: kInnerProduct innerproduct_conf { num_output: 3 } }"
                               "layer { loss_weight: 0.5 " +
                               loss + " }",
                           {.micro_batches = 2});
    for (const int64_t batch : {0, 1}) Propagate(*net, {.micro_batch = batch});
    NamedValues results = GradientsOf(*net);
    results["tallies"] = Read(net->tallies().tensor());
    return results;
  };
  EXPECT_TRUE(Near(run("user_type: 'DefinedClassifier'"), run("type: kSoftmaxLoss")));
  EXPECT_TRUE(Refuses([&] { run("user_type: 'ForgetfulLoss'"); },
                      "never sets the metric \"loss\"; call SetLoss"));
}

TEST_P(DefineTest, WhatNeedsValuesIsRefusedWithTheWayOut) {
  const auto refuses = [&](std::function<void(Graph&)> define, const std::string& message) {
    definition = std::move(define);
    return Refuses([&] { BuildDefined({4, 3}); }, message);
  };
  EXPECT_TRUE(refuses([](Graph& graph) { graph.input().ToVector(); },
                      "\"mine\": a tensor of Layer::Define has no values"));
  EXPECT_TRUE(refuses([](Graph& graph) { graph.input().data(); }, "overrides ComputeFeature"));
  EXPECT_TRUE(refuses([](Graph& graph) { graph.AddOutput(graph.input().Transpose()); },
                      "write Reshape(x, ...)"));
  EXPECT_TRUE(
      refuses([](Graph& graph) { Store(graph.input(), {graph.input()}); }, "Graph::AddOutput"));
  EXPECT_TRUE(refuses([](Graph& graph) { graph.input(1); }, "has no input 1"));
  EXPECT_TRUE(refuses([](Graph& graph) { graph.AddOutput(Sum(graph.input())); },
                      "its output [] would be empty"));

  Tensor stale;
  definition = [&](Graph& graph) { graph.AddOutput(stale = graph.input()); };
  BuildDefined({4, 3});
  EXPECT_TRUE(Refuses([&] { Exp(stale); }, "of no use outside that call"));
  EXPECT_TRUE(
      refuses([&](Graph& graph) { graph.AddOutput(Exp(stale)); }, "another call of Define"));
}

using DefineGpuTest = GpuTest;
SINGA_ON_EVERY_GPU(DefineGpuTest);

TEST_P(DefineGpuTest, ASwiGluRunsInBfloat16AsItsBuiltInLayersDo) {
  const NetOptions options{.device = Open({.precision = Precision::kBF16})};
  const auto net = Build(Blocks(kSwiGlu), options);
  ExpectSameNets(*net, *Build(Blocks(kSwiGluOfBuiltins), options));
  EXPECT_TRUE(Contains(OpsOf(*net), "Linear16 Unary16 Linear16 Binary16 Linear16"));
}

}  // namespace
}  // namespace singa::test
