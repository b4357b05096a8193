// Fusion and the sharing of memory, held to the plain path.

#include <algorithm>
#include <utility>

#include "graph/arena.h"
#include "layers/layer_check.h"
#include "net/layer_state.h"

namespace singa::test {
namespace {

/// Writes a random graph over tensors of [3, channels, 3, 2].
class RandomGraph {
 public:
  /// A `smooth` graph has no kinks, and no target that is denied its gradient.
  /// With `block`, runs of its layers are in blocks with those fields.
  RandomGraph(unsigned seed, bool smooth, const std::string& block = "")
      : random_(seed), smooth_(smooth) {
    text_ = RandomInput(3, {4, 3, 2}) + Source("x", {3, 4, 3, 2});
    tensors_ = {{"data", 4}, {"x", 4}};
    for (size_t count = 4 + Below(smooth ? 6 : 20); count > 0; --count) {
      if (!block.empty() && (scope_.empty() || Below(5) == 0)) {
        text_ += fmt::format("{} layer {{ name: 'b{}' srclayers: 'x' {}\n",
                             scope_.empty() ? "" : "}", count, block);
        scope_ = fmt::format("b{}.", count);
      }
      Grow();
    }
    if (!std::exchange(scope_, "").empty()) text_ += "}\n";
    Emit("user_type: 'Dot'", {Emit("type: kAdd", {Convolve(tensors_.back(), 4), "x"})});
    for (size_t count = Below(4); count > 0; --count) AddLoss();
  }

  const std::string& text() const { return text_; }

 private:
  struct Flow {
    std::string name;
    int channels;
  };

  size_t Below(size_t limit) { return random_() % limit; }
  std::string OneOf(const Names& names) { return names[Below(names.size())]; }
  Flow Pick() { return Below(3) > 0 ? tensors_.back() : tensors_[Below(tensors_.size())]; }

  std::string PickLike(const Flow& flow) {
    Names names;
    for (const Flow& other : tensors_) {
      if (other.channels == flow.channels) names.push_back(other.name);
    }
    return OneOf(names);
  }

  std::string Emit(const std::string& conf, const Names& sources) {
    const std::string name = fmt::format("n{}", layers_++);
    text_ += fmt::format("layer {{ name: '{}' {}", name, conf);
    for (const std::string& source : sources) text_ += fmt::format(" srclayers: '{}'", source);
    text_ += " }\n";
    return scope_ + name;
  }

  std::string MaybeRelu(const std::string& x) {
    return smooth_ || Below(2) == 0 ? x : Emit("type: kReLU", {x});
  }

  std::string Frozen() { return Below(6) == 0 ? " frozen: true" : ""; }

  std::string Convolve(const Flow& x, int filters) {
    std::string& owner = filters_[{x.channels, filters}];
    const bool shares = !owner.empty() && Below(2) == 0;
    const std::string extra = shares ? "param { share_from: '" + owner + ".weight' }" : Frozen();
    std::string name =
        Emit(fmt::format("type: kConvolution convolution_conf {{ num_filters: {} pad: 1 }} {}",
                         filters, extra),
             {x.name});
    if (extra.empty()) owner = name;
    return name;
  }

  std::string Unflatten(const std::string& x) {
    return Emit("type: kReshape reshape_conf { shape: [-1, 3, 2] }", {x});
  }

  std::string Combine(const std::string& conf, const std::string& x, const std::string& other) {
    return Emit(conf, Below(2) == 0 ? Names{x, other} : Names{other, x});
  }

  std::string KeepShape(const Flow& x) {
    switch (Below(11)) {
      case 0:
        return MaybeRelu(Emit("type: kBatchNorm" + Frozen(), {x.name}));
      case 1:
      case 2: {
        const std::string normal = Emit("type: kBatchNorm" + Frozen(), {x.name});
        return MaybeRelu(Combine("type: kAdd", normal, PickLike(x)));
      }
      case 3:
        return Combine(OneOf({"type: kAdd", "type: kMultiply"}), x.name, PickLike(x));
      case 4:
        return Emit("type: kAdd", {x.name, PickLike(x), PickLike(x)});
      case 5: {
        const std::string gate =
            Emit("type: kPooling pooling_conf { pool: AVG global: true }", {x.name});
        return Combine(OneOf({"type: kAdd", "type: kMultiply"}), gate, PickLike(x));
      }
      case 6:
        return Unflatten(MaybeRelu(Emit(OneOf({"type: kFlatten", "type: kSoftmax"}), {x.name})));
      case 7:
        if (smooth_) return Unflatten(x.name);
        return Emit(OneOf({"type: kReLU", "type: kLeakyReLU",
                           "type: kPooling pooling_conf { stride: 1 pad: 1 }"}),
                    {x.name});
      default:
        return Emit(OneOf({"type: kSigmoid", "type: kTanh", "type: kGELU", "type: kSiLU",
                           "type: kDropout", "type: kLRN", "user_type: 'Square'"}),
                    {x.name});
    }
  }

  void Grow() {
    const Flow x = Pick();
    const size_t choice = Below(10);
    if (choice == 0) {
      const int filters = Below(2) == 0 ? 1 : 4;
      tensors_.push_back({MaybeRelu(Convolve(x, filters)), filters});
    } else if (choice == 1) {
      const std::string conf =
          "type: kInnerProduct innerproduct_conf { num_output: 24 }" + Frozen();
      tensors_.push_back({Unflatten(MaybeRelu(Emit(conf, {x.name}))), 4});
    } else if (choice == 2 && x.channels <= 4) {
      const std::string conf = "type: kConcate concate_conf { concate_dim: 1 }";
      tensors_.push_back({Combine(conf, x.name, PickLike(x)), 2 * x.channels});
    } else if (choice == 3 && x.channels % 2 == 0) {
      const std::string slice =
          Emit("type: kSlice slice_conf { slice_dim: 1 num_slices: 2 }", {x.name});
      for (const char* part : {":0", ":1"}) tensors_.push_back({slice + part, x.channels / 2});
    } else {
      tensors_.push_back({KeepShape(x), x.channels});
    }
  }

  void AddLoss() {
    const Flow x = tensors_[Below(tensors_.size())];
    const std::string weight = " loss_weight: " + OneOf({"0", "0.5", "-1", "2"});
    const size_t choice = Below(4);
    if (choice == 0) {
      Emit("type: kSoftmaxLoss" + weight, {x.name});
    } else if (choice == 1 && !smooth_) {
      Emit("type: kEuclideanLoss" + weight, {x.name, PickLike(x)});
    } else if (choice == 2) {
      Emit("type: kAccuracy", {x.name});
    } else {
      Emit("user_type: 'Dot'" + weight, {x.name});
    }
  }

  std::mt19937 random_;
  bool smooth_;
  std::string text_, scope_;
  int layers_ = 0;
  std::vector<Flow> tensors_;
  std::map<std::pair<int, int>, std::string>
      filters_;  // A trainable owner, by channels in and out.
};

/// The gradients and the objective of a second step, which finds the first one's leavings.
NamedValues Results(NeuralNet& net) {
  Propagate(net);
  Propagate(net, {.step = 1, .first_sample = 3});
  NamedValues results = GradientsOf(net);
  results["objective"] = {Objective(net)};
  return results;
}

using OptimizationTest = LayerTest;
SINGA_ON_EVERY_DEVICE(OptimizationTest);

TEST_P(OptimizationTest, RandomGraphsGiveTheResultsOfThePlainPath) {
  constexpr unsigned kGraphs = 80;
  unsigned fused_graphs = 0;
  for (unsigned seed = 0; seed < kGraphs; ++seed) {
    const std::string text = RandomGraph(seed, false).text();
    SCOPED_TRACE(text);
    const auto plain = Build(text, {.fuse = false, .reuse_memory = false});
    const auto shared = Build(text, {.fuse = false});
    const auto fused = Build(text, {.reuse_memory = false});
    const auto both = Build(text);
    const NamedValues expected = Results(*plain);
    const NamedValues after_fusion = Results(*fused);
    ASSERT_TRUE(Near(Results(*shared), expected, 0));
    ASSERT_TRUE(Near(after_fusion, expected));
    ASSERT_TRUE(Near(Results(*both), after_fusion, 0));
    EXPECT_LT(shared->arena_bytes(), plain->arena_bytes());
    if (fused->layers().size() < plain->layers().size()) ++fused_graphs;

    // Without a backward pass, far more can be done in place.
    NetSetup evaluation{{.phase = NetPhase::kTest}};
    evaluation.params = plain->setup().params;
    const auto test = BuildAs(text, evaluation);
    for (NeuralNet* net : {plain.get(), test.get()}) {
      net->LoadBatch({});
      net->Forward(false);
    }
    ASSERT_TRUE(Near(Values{Objective(*test)}, {Objective(*plain)}, 1e-4));
  }
  EXPECT_GT(fused_graphs, kGraphs / 2);
}

/// Running statistics are among the values.
void ExpectSameBits(NeuralNet& actual, NeuralNet& expected) {
  EXPECT_TRUE(Near(Results(actual), Results(expected), 0));
  EXPECT_TRUE(Near(ValuesOf(actual), ValuesOf(expected), 0));
}

TEST_P(OptimizationTest, RecomputingRandomBlocksChangesNoBit) {
  constexpr unsigned kGraphs = 60;
  unsigned recomputing = 0;
  for (unsigned seed = 0; seed < kGraphs; ++seed) {
    const std::string text = RandomGraph(seed, false, "recompute: true").text();
    SCOPED_TRACE(text);
    const NetOptions options{.fuse = seed % 3 > 0};
    const auto net = Build(text, options);
    ExpectSameBits(*net, *Build(RandomGraph(seed, false, "recompute: false").text(), options));
    recomputing += std::ranges::any_of(net->layers(), [](Layer* layer) {
      return std::ranges::any_of(layer->state().subgraph->nodes,
                                 [](const auto& node) { return !node->recomputes.empty(); });
    });
  }
  EXPECT_GT(recomputing, kGraphs / 2);
}

TEST_P(OptimizationTest, RecomputingResidualBlocksKeepsLittleMoreThanTheirOutputs) {
  const auto net = [&](const std::string& whole, const std::string& block) {
    return Build(whole + Source("x", {4, 16, 32}) + "layer { repeat: 12 residual: true " + block +
                 R"(
        layer { type: kLayerNorm }
        layer { type: kAttention attention_conf { num_heads: 2 dropout_ratio: 0.2 } }
        layer { type: kGRU recurrent_conf { hidden_size: 32 } }
        layer { type: kDropout }
        layer { type: kDense innerproduct_conf { num_output: 32 } }
      } layer { user_type: "Dot" })");
  };
  const auto kept = net("", "");
  const auto recomputed = net("recompute: true ", "");
  ExpectSameBits(*recomputed, *kept);
  EXPECT_LT(recomputed->arena_bytes(), kept->arena_bytes() / 3);
  EXPECT_EQ(net("", "recompute: true")->arena_bytes(), recomputed->arena_bytes());
  EXPECT_EQ(net("recompute: true ", "recompute: false")->arena_bytes(), kept->arena_bytes());
}

TEST_P(OptimizationTest, ACarriedStateMovesOnOnceInABlockThatIsRecomputed) {
  const auto net = [&](bool recompute) {
    return Build(Source("x", {2, 3, 4}) + fmt::format("layer {{ recompute: {} ", recompute) + R"(
        layer { type: kLSTM recurrent_conf { hidden_size: 4 carry_state: true } }
        layer { type: kGELU }
        layer { type: kDense innerproduct_conf { num_output: 4 } }
      } layer { user_type: "Dot" })");
  };
  ExpectSameBits(*net(true), *net(false));
}

TEST_P(OptimizationTest, RandomSmoothGraphsPassFiniteDifferences) {
  for (unsigned seed = 0; seed < 30; ++seed) {
    const std::string text = RandomGraph(seed, true).text();
    ASSERT_TRUE(MatchesFiniteDifferences(*Build(text))) << text;
  }
}

std::string ResidualNet() {
  return RandomInput(4, {4, 8, 8}) + R"(
    layer { name: "c" type: kConvolution convolution_conf { num_filters: 4 } }
    layer { name: "c_relu" type: kReLU }
    layer { name: "bn" type: kBatchNorm }
    layer { name: "sum" type: kAdd srclayers: ["bn", "c_relu"] }
    layer { name: "sum_relu" type: kReLU }
    layer { name: "fc" type: kInnerProduct innerproduct_conf { num_output: 3 } }
    layer { name: "fc_relu" type: kReLU }
    layer { name: "loss" type: kSoftmaxLoss })";
}

TEST_P(OptimizationTest, AdditionsAndRelusAreFolded) {
  const auto net = Build(ResidualNet());
  const auto fused = [&](const char* name) {
    return Names(net->layer(name).fused().begin(), net->layer(name).fused().end());
  };
  EXPECT_EQ(fused("c"), Names{"c_relu"});
  EXPECT_EQ(fused("bn"), (Names{"sum", "sum_relu"}));
  EXPECT_EQ(fused("fc"), Names{"fc_relu"});
  EXPECT_EQ(Build(ResidualNet(), {.fuse = false})->layers().size(), net->layers().size() + 4);
  EXPECT_TRUE(Refuses([&] { net->layer("sum"); }, "is fused into \"bn\""));
}

TEST_P(OptimizationTest, BatchNormTakesOverARelu6) {
  for (const char* sum : {"", "layer { type: kAdd srclayers: ['bn', 'x'] }"}) {
    const std::string text = Source("x", {3, 5, 4, 4}) + fmt::format(R"(
        layer {{ name: "bn" type: kBatchNorm param {{ init {{ type: kConstant value: 9 }} }} }} {}
        layer {{ name: "clip" type: kReLU6 }} layer {{ user_type: "Dot" }})",
                                                                     sum);
    const auto fused = Build(text);
    EXPECT_EQ(fused->layer("bn").fused().back(), "clip");
    EXPECT_TRUE(Near(Results(*fused), Results(*Build(text, {.fuse = false}))));
  }
}

TEST_P(OptimizationTest, KeptLayersCanBeReadAfterAStep) {
  const auto plain = Build(ResidualNet(), {.fuse = false, .reuse_memory = false});
  Propagate(*plain);
  for (const char* name : {"c", "c_relu", "bn", "sum", "sum_relu", "fc", "fc_relu"}) {
    const auto net = Build(ResidualNet(), {.keep = {name}});
    Propagate(*net);
    EXPECT_TRUE(Near(Read(net->layer(name).data()), Read(plain->layer(name).data()))) << name;
    EXPECT_TRUE(Near(Read(net->layer(name).grad()), Read(plain->layer(name).grad()))) << name;
  }
}

TEST_P(OptimizationTest, KeepingAnUnknownLayerIsRefused) {
  EXPECT_TRUE(Refuses([&] { Build(ResidualNet(), {.keep = {"sum_rleu"}}); }, "\"sum_relu\""));
}

TEST_P(OptimizationTest, AnOutputThatNothingReadsCanBeRead) {
  const auto net = Build(Source("x", {2, 3}) + R"(
      layer { type: kInnerProduct innerproduct_conf { num_output: 8 } }
      layer { name: "last" type: kReLU })");
  net->Forward(false);
  EXPECT_EQ(std::ranges::min(Read(net->layer("last").data())), 0);
}

TEST_P(OptimizationTest, EvaluatingAChainTakesNoMoreMemoryAsItGrows) {
  const auto arena = [&](int length, bool share) {
    const std::string chain = fmt::format(
        "layer {{ repeat: {} layer {{ type: kInnerProduct innerproduct_conf {{ num_output: 64 }} "
        "}} "
        "layer {{ type: kTanh }} }}",
        length);
    return Build(Source("x", {4, 64}) + chain, {.phase = NetPhase::kTest, .reuse_memory = share})
        ->arena_bytes();
  };
  constexpr size_t kTensorBytes = sizeof(float) * 4 * 64;
  EXPECT_EQ(arena(10, true), 2 * kTensorBytes);
  EXPECT_EQ(arena(10, false), 21 * kTensorBytes);
}

TEST_P(OptimizationTest, PackedAllocationsNeverCollide) {
  for (int trial = 0; trial < 50; ++trial) {
    std::vector<graph::Allocation> allocations(Draw(0, 30));
    for (graph::Allocation& each : allocations) {
      each.bytes = Draw(0, 4) == 0 ? 0 : Draw(1, 3000);
      each.life.first = Draw(0, 20);
      each.life.last = each.life.first + Draw(0, 6);
      const size_t again = each.life.last + Draw(1, 6);
      if (Draw(0, 2) == 0) each.second_life = {again, again + Draw(0, 3)};
    }
    const auto moments = [](const graph::Allocation& each) {
      uint64_t bits = 0;
      for (const graph::Lifetime& life : {each.life, each.second_life.value_or(each.life)})
        bits |= (uint64_t{2} << life.last) - (uint64_t{1} << life.first);
      return bits;
    };
    const size_t size = graph::PackArena(allocations);
    for (const graph::Allocation& a : allocations) {
      ASSERT_EQ(a.offset % DeviceMemPool::kAlignment, 0U);
      ASSERT_LE(a.offset + a.bytes, size);
      for (const graph::Allocation& b : allocations) {
        const bool meet = (moments(a) & moments(b)) != 0;
        const bool overlap =
            std::max(a.offset, b.offset) < std::min(a.offset + a.bytes, b.offset + b.bytes);
        ASSERT_FALSE(&a != &b && meet && overlap);
      }
    }
  }
}

TEST(PackArenaTest, FillsTheGapThatADeadAllocationLeaves) {
  std::vector<graph::Allocation> allocations = {
      {1024, {0, 1}}, {1024, {1, 3}}, {500, {2, 3}}, {512, {3, 3}}};
  EXPECT_EQ(graph::PackArena(allocations), 2048U);
}

}  // namespace
}  // namespace singa::test
