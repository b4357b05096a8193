#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "layers/layer_check.h"
#include "net/tallies.h"

namespace singa::test {
namespace {

class SequenceTest : public DeviceTest {
 protected:
  /// A case of make_fixtures.py. The second batch of the step finds gradients to add to.
  void ExpectAsPyTorch(const std::string& name, const std::string& conf,
                       const std::string& marks = "") const {
    SCOPED_TRACE(name);
    const auto fixture = [&](const std::string& part) { return Fixture(name + "." + part); };
    for (const bool shared : {false, true}) {
      const auto net =
          Build(Source("x", fixture("x").shape) + Source("target", fixture("y").shape) +
                    (marks.empty() ? "" : Source("marks", Fixture(marks).shape)) +
                    fmt::format("layer {{ name: 'y' srclayers: ['x'{}] type: {} }}",
                                marks.empty() ? "" : ", 'marks'", conf) +
                    "layer { type: kEuclideanLoss srclayers: ['y', 'target'] loss_weight: 2 }" +
                    (shared ? "layer { name: 'dot' user_type: 'Dot' srclayers: 'x' }" : ""),
                {.micro_batches = 2, .keep = {"y"}});
      Assign(ParamOf(*net, "x.value").data(), fixture("x").values);
      Assign(ParamOf(*net, "target.value").data(), fixture("target").values);
      if (!marks.empty()) Assign(ParamOf(*net, "marks.value").data(), Fixture(marks).values);
      const Layer& layer = net->layer("y");
      for (const Param* param : layer.GetParams())
        Assign(param->data(), fixture(param->spec().role).values);

      Propagate(*net);
      ASSERT_EQ(layer.shape(), fixture("y").shape);
      EXPECT_TRUE(Near(Read(layer.data()), fixture("y").values));
      Values dx = fixture("dx").values;
      const Values other = DotWeights("dot", std::ssize(dx));
      for (size_t i = 0; shared && i < dx.size(); ++i) dx[i] += other[i];
      EXPECT_TRUE(Near(Read(ParamOf(*net, "x.value").grad()), dx));

      if (shared) Propagate(*net, {.micro_batch = 1});
      for (const Param* param : layer.GetParams()) {
        Values expected = fixture("d" + param->spec().role).values;
        for (double& value : expected) value *= shared ? 2 : 1;
        EXPECT_TRUE(Near(Read(param->grad()), expected)) << param->name();
      }
    }
  }

  /// What the last of the layers puts out for "x".
  Array Output(const Array& x, const std::string& layers, bool training = false,
               int64_t step = 0) const {
    const auto net =
        Build(Source("x", x.shape) + layers + "layer { name: 'dot' user_type: 'Dot' }");
    Assign(ParamOf(*net, "x.value").data(), x.values);
    net->LoadBatch({.step = step});
    net->Forward(training);
    return SeenBy(*net, "dot");
  }

  static std::string Tokens(int length) {
    return fmt::format(
        "layer {{ name: 'data' type: kRandomInput store_conf {{ batchsize: 3 shape: {} }} "
        "random_conf {{ values: kTokens num_classes: 7 }} }}",
        length);
  }
};
SINGA_ON_EVERY_DEVICE(SequenceTest);

TEST_P(SequenceTest, LayersOfEachPositionMatchPyTorch) {
  ExpectAsPyTorch("dense", "kDense innerproduct_conf { num_output: 4 }");
  ExpectAsPyTorch("layer_norm", "kLayerNorm");
  ExpectAsPyTorch("rms_norm", "kRMSNorm norm_conf { epsilon: 0.01 }");
  ExpectAsPyTorch("embedding", "kEmbedding embedding_conf { vocab_size: 70 feature_dim: 3 }");
  ExpectAsPyTorch("position", "kPositionEmbedding embedding_conf { max_length: 7 }");
}

TEST_P(SequenceTest, AttentionMatchesPyTorch) {
  ExpectAsPyTorch("causal", "kAttention attention_conf { num_heads: 2 causal: true }");
  ExpectAsPyTorch("unmasked", "kAttention");
  ExpectAsPyTorch("marked", "kAttention attention_conf { num_heads: 3 bias_term: false }", "marks");
}

TEST_P(SequenceTest, RecurrentLayersMatchPyTorch) {
  const std::string stack = " recurrent_conf { hidden_size: 4 num_layers: 2 bidirectional: true ";
  ExpectAsPyTorch("lstm", "kLSTM" + stack + "}", "lengths");
  ExpectAsPyTorch("lstm_last", "kLSTM" + stack + "last_state: true }", "lengths");
  ExpectAsPyTorch("lstm_long", "kLSTM recurrent_conf { hidden_size: 3 }");
  ExpectAsPyTorch("gru", "kGRU" + stack + "}", "lengths");
  ExpectAsPyTorch("rnn", "kRNN" + stack + "}", "lengths");
  ExpectAsPyTorch(
      "relu", "kRNN recurrent_conf { hidden_size: 4 num_layers: 3 relu: true bias_term: false }");
}

TEST_P(SequenceTest, DropoutWithinALayerActsInTrainingAndHasTheRightGradient) {
  for (const char* conf :
       {"kAttention attention_conf { num_heads: 2 transpose: true dropout_ratio: 0.3 }",
        "kGRU recurrent_conf { hidden_size: 3 num_layers: 3 dropout_ratio: 0.3 }"}) {
    const std::string layer = fmt::format("layer {{ type: {} }}", conf);
    EXPECT_TRUE(MatchesFiniteDifferences(
        *Build(Source("x", {2, 3, 4}) + layer + "layer { user_type: 'Dot' }")))
        << conf;
    const Array x{{2, 3, 4}, RandomValues(24, "x")};
    EXPECT_NE(Output(x, layer, true, 0).values, Output(x, layer, true, 1).values);
    EXPECT_EQ(Output(x, layer, false, 0).values, Output(x, layer, false, 1).values);
  }
}

TEST_P(SequenceTest, ALayerMayTieItsOwnParameters) {
  const auto net = Build(Source("x", {2, 3, 4}) + R"(
      layer { type: kRNN recurrent_conf { hidden_size: 4 num_layers: 2 bias_term: false }
              param {} param { name: "u" } param {} param { share_from: "u" } }
      layer { user_type: "Dot" })");
  Propagate(*net);
  EXPECT_TRUE(MatchesFiniteDifferences(*net));
}

TEST_P(SequenceTest, AttentionsMemoryGrowsWithTheLengthAndNotItsSquare) {
  const auto bytes = [&](int64_t length) {
    return Build(Source("x", {1, length, 8}) +
                 "layer { type: kAttention attention_conf { num_heads: 4 } } layer { user_type: "
                 "'Dot' }")
        ->arena_bytes();
  };
  EXPECT_LE(bytes(4096), 8 * bytes(512));
}

TEST_P(SequenceTest, ASequenceThatIsAllPaddingStaysFinite) {
  const auto net = Build(Source("x", {2, 3, 2}) + Source("lengths", {2}) +
                         "layer { type: kAttention srclayers: ['x', 'lengths'] } layer { name: "
                         "'dot' user_type: 'Dot' }");
  Assign(ParamOf(*net, "lengths.value").data(), {0, 2});
  Propagate(*net);
  const Values y = SeenBy(*net, "dot").values;
  const Values dx = Read(ParamOf(*net, "x.value").grad());
  EXPECT_EQ(Values(y.begin(), y.begin() + 6), Values(6));
  EXPECT_EQ(Values(dx.begin(), dx.begin() + 6), Values(6));
  EXPECT_NE(y.back(), 0);
}

TEST_P(SequenceTest, CarriedStateContinuesTheSequenceInTrainingOnly) {
  const auto lstm = [](const char* more) {
    return fmt::format(
        "layer {{ name: 'y' type: kLSTM recurrent_conf {{ hidden_size: 2 num_layers: 2 {} }} }}",
        more);
  };
  const Values half = RandomValues(6, "x");
  Values twice = half;
  twice.insert(twice.end(), half.begin(), half.end());
  const Values whole = Output({{1, 6, 2}, twice}, lstm("")).values;

  const auto net = Build(Source("x", {1, 3, 2}) + lstm("carry_state: true") +
                         "layer { name: 'dot' user_type: 'Dot' }");
  Assign(ParamOf(*net, "x.value").data(), half);
  for (const auto& [training, first] : {std::pair(true, 0), {false, 0}, {true, 6}}) {
    net->Forward(training);
    EXPECT_TRUE(
        Near(SeenBy(*net, "dot").values, {whole.begin() + first, whole.begin() + first + 6}));
  }
}

TEST_P(SequenceTest, ATiedLanguageModelHasTheRightGradientAndPerplexity) {
  const auto net = Build(Tokens(4) + R"(
      layer { name: "token" type: kEmbedding embedding_conf { feature_dim: 4 } }
      layer { residual: true layer { type: kRMSNorm } layer { type: kAttention } }
      layer { type: kDense param { share_from: "token.weight" } }
      layer { name: "loss" type: kSoftmaxLoss })");
  EXPECT_TRUE(MatchesFiniteDifferences(*net));
  EXPECT_EQ(net->layer("loss").shape(), (Shape{3, 4, 7}));
  EXPECT_EQ(net->tallies().Read()[0].count, 12);
  Performance performance(*net);
  performance.Update();
  const Report report{.metrics = performance.metrics()};
  EXPECT_DOUBLE_EQ(report.Find("perplexity").value_or(0),
                   std::exp(report.Find("loss").value_or(0)));
}

TEST_P(SequenceTest, AnUnrolledGruIsTheFusedOneSummedOverTime) {
  const auto net = [&](const std::string& gru) {
    return Build(Tokens(4) + "layer { type: kOneHot } layer { name: 'gru' " + gru +
                 " } layer { name: 'head' type: kDense } layer { type: kSoftmaxLoss }");
  };
  const auto fused = net("type: kGRU recurrent_conf { hidden_size: 3 }");
  const auto unrolled = Build("unroll_len: 4 " + Tokens(4) + R"(
      layer { type: kOneHot } layer { name: "gru" type: kGRUCell gru_conf { dim_hidden: 3 } }
      layer { name: "head" type: kDense } layer { type: kSoftmaxLoss })");
  Assign(ParamOf(*fused, "gru.bias_hh_l0").data(), Values(9));
  const auto joined = [](const NamedValues& all, const std::string& kind) {
    Values values;
    for (const char* gate : {"_r", "_z", "_c"})
      std::ranges::copy(all.at("gru." + kind + gate), std::back_inserter(values));
    return values;
  };
  const std::map<std::string, std::string> kinds = {{"weight_ih", "gru.weight_ih_l0"},
                                                    {"weight_hh", "gru.weight_hh_l0"},
                                                    {"bias", "gru.bias_ih_l0"}};
  for (const auto& [kind, name] : kinds)
    Assign(ParamOf(*fused, name).data(), joined(ValuesOf(*unrolled), kind));

  Propagate(*fused);
  Propagate(*unrolled);
  EXPECT_NEAR(Objective(*unrolled), 4 * Objective(*fused), 1e-5);
  for (const auto& [kind, name] : kinds) {
    Values expected = GradientsOf(*fused).at(name);
    for (double& value : expected) value *= 4;
    EXPECT_TRUE(Near(joined(GradientsOf(*unrolled), kind), expected)) << kind;
  }
  Performance performance(*unrolled);
  performance.Update();
  EXPECT_EQ(performance.metrics().size(), 2U) << "the copies report as one";
}

TEST_P(SequenceTest, CopiesInTimeReadWhatTheirConnectionSays) {
  const auto net = Build("unroll_len: 3 " + Tokens(3) + R"(
      layer { name: "a" type: kOneHot }
      layer { name: "late" type: kTanh shift: 1 }
      layer { name: "all" type: kConcate srclayers: "a" unroll_len: 1 unroll_conn_type: kUnrollOneToAll }
      layer { name: "last" type: kTanh srclayers: "a" unroll_conn_type: kUnrollFirstToLast })");
  std::string edges;
  for (const Layer* layer : net->layers()) {
    for (const Layer* source : layer->srclayers())
      edges += source->name() + ">" + layer->name() + " ";
  }
  EXPECT_EQ(edges,
            "data>0#a data>1#a data>2#a 0#a>1#late 1#a>2#late 0#a>all 1#a>all 2#a>all 2#a>0#last ");
  EXPECT_TRUE(Refuses([&] { Build("unroll_len: 4 " + Tokens(3) + "layer { type: kOneHot }"); },
                      "fewer positions than it has copies"));
  EXPECT_TRUE(Refuses(
      [&] {
        Build("unroll_len: 2 " + Tokens(3) +
              "layer { type: kOneHot } layer { type: kTanh shift: 1 } layer { type: kTanh }");
      },
      "leaves without a source"));
}

TEST_P(SequenceTest, MisfitsAreNamed) {
  const auto refuses = [&](const std::string& layers, const std::string& part) {
    return Refuses([&] { Build(Tokens(4) + layers); }, part);
  };
  const std::string embed =
      "layer { name: 'e' type: kEmbedding embedding_conf { feature_dim: 6 } }";
  EXPECT_TRUE(refuses("layer { type: kAttention }", "a kEmbedding makes them"));
  EXPECT_TRUE(refuses(embed + "layer { type: kAttention attention_conf { num_heads: 4 } }",
                      "4 heads cannot share 6"));
  EXPECT_TRUE(refuses(embed + "layer { type: kAttention srclayers: ['e', 'e'] }",
                      "a length for each sample"));
  EXPECT_TRUE(refuses(embed + "layer { type: kPositionEmbedding embedding_conf { max_length: 3 } }",
                      "max_length is 3"));
  EXPECT_TRUE(refuses(embed + "layer { type: kLSTM }", "hidden_size: N"));
  EXPECT_TRUE(refuses(embed + "layer { type: kSoftmaxLoss }",
                      "6 scores, but the random input has a vocabulary of 7"));
  EXPECT_TRUE(refuses("layer { type: kEmbedding embedding_conf { vocab_size: 6 } }",
                      "its input has 7 tokens"));

  for (const char* conf : {"kEmbedding embedding_conf", "kOneHot onehot_conf"}) {
    const auto bad_id = [&] {
      return Output({{2}, {1, 3}},
                    fmt::format("layer {{ name: 'y' type: {} {{ vocab_size: 3 }} }}", conf));
    };
    if (device()->asynchronous()) {
      EXPECT_TRUE(std::isnan(bad_id().values.back()));
    } else {
      EXPECT_TRUE(Refuses(bad_id, "layer \"y\": it got the id 3"));
    }
  }
}

TEST_P(SequenceTest, ArgSortPutsTheBestFirstAndOfEqualsTheLater) {
  EXPECT_EQ(Output({{2, 4}, {1, 5, 5, 2, -1, -3, NAN, -2}},
                   "layer { type: kArgSort argsort_conf { topk: 3 } }")
                .values,
            (Values{2, 1, 3, 2, 0, 3}));
}

TEST_P(SequenceTest, CropsAreRandomInTrainingAndCentralOtherwise) {
  Array x{{200, 1, 4, 4}};
  for (size_t i = 0; i < x.values.size(); ++i) x.values[i] = static_cast<double>(i % 16);
  const std::string crop =
      "layer { type: kImagePreprocess rgbimage_conf { cropsize: 2 mirror: true scale: 2 } }";
  const auto kinds = [&](bool training) {
    std::set<Values> found;
    const Values y = Output(x, crop, training).values;
    for (auto at = y.begin(); at != y.end(); at += 4) found.emplace(at, at + 4);
    return found;
  };
  EXPECT_EQ(kinds(false), (std::set<Values>{{10, 12, 18, 20}}));
  std::set<Values> all;
  for (const double corner : {0, 2, 4, 8, 10, 12, 16, 18, 20}) {
    all.insert({{corner, corner + 2, corner + 8, corner + 10},
                {corner + 2, corner, corner + 10, corner + 8}});
  }
  EXPECT_EQ(kinds(true), all);
}

using RbmTest = DeviceTest;
SINGA_ON_EVERY_DEVICE(RbmTest);

/// Units that are on where W x + b > 0, for W [5, 6] or its transpose.
Values Threshold(const Values& weight, const Values& x, const Values& bias) {
  const bool up = bias.size() == 5;
  Values y(bias.size());
  for (size_t i = 0; i < y.size(); ++i) {
    double sum = bias[i];
    for (size_t j = 0; j < x.size(); ++j) sum += x[j] * weight[up ? i * 6 + j : j * 6 + i];
    y[i] = sum > 0 ? 1 : 0;
  }
  return y;
}

// Every unit is driven so hard that a sample is no longer random.
TEST_P(RbmTest, GradientsAreThoseOfContrastiveDivergence) {
  constexpr int kRows = 16;
  Values weight = RandomValues(30, "weight", -3, 3);
  for (double& value : weight) value = 60 * std::round(value);
  Values x = RandomValues(kRows * 6, "x", 0, 1);
  for (double& value : x) value = std::round(value);
  const Values up = {30, -30, 30, -90, -30};
  const Values down = {-30, 30, 30, -30, 90, -30};
  std::vector<NamedValues> results;
  for (const int rounds : {1, 3}) {
    const auto net = Build(Source("x", {kRows, 6}) +
                           fmt::format("layer {{ name: 'v' type: kRBMVis }} layer {{ name: 'h' "
                                       "type: kRBMHid rbm_conf {{ hdim: 5 cd_k: {} }} }}",
                                       rounds));
    for (const auto& [name, values] :
         NamedValues{{"x.value", x}, {"v.weight", weight}, {"v.bias", down}, {"h.bias", up}}) {
      Assign(ParamOf(*net, name).data(), values);
    }
    Propagate(*net);

    NamedValues expected = {{"v.weight", Values(30)}, {"v.bias", Values(6)}, {"h.bias", Values(5)}};
    const auto add = [&](const Values& v, double sign) {
      const Values h = Threshold(weight, v, up);
      for (int i = 0; i < 30; ++i) expected["v.weight"][i] += sign * h[i / 6] * v[i % 6] / kRows;
      for (int i = 0; i < 6; ++i) expected["v.bias"][i] += sign * v[i] / kRows;
      for (int i = 0; i < 5; ++i) expected["h.bias"][i] += sign * h[i] / kRows;
    };
    double error = 0;
    for (auto row = x.begin(); row != x.end(); row += 6) {
      Values v(row, row + 6);
      add(v, -1);
      for (int round = 0; round < rounds; ++round) {
        v = Threshold(weight, Threshold(weight, v, up), down);
        for (int i = 0; round == 0 && i < 6; ++i) error += std::fabs(v[i] - row[i]) / kRows;
      }
      add(v, 1);
    }
    EXPECT_TRUE(Near(GradientsOf(*net), expected)) << "and the source is frozen";
    EXPECT_NEAR(Objective(*net), error, 1e-5);
    results.push_back(expected);
  }
  EXPECT_NE(results[0], results[1]);
}

// With one unit of each kind and a small weight w, the reconstruction is 1/2 + w s / 4 for a sample
// s.
TEST_P(RbmTest, HiddenUnitsAreSampledFromTheirDistribution) {
  constexpr int kRows = 1500;
  constexpr double kWeight = 0.05;
  for (const bool gaussian : {false, true}) {
    const auto net = Build(Source("x", {kRows, 1}) +
                           fmt::format("layer {{ name: 'v' type: kRBMVis }} layer {{ name: 'h' "
                                       "type: kRBMHid rbm_conf {{ hdim: 1 gaussian: {} }} }}",
                                       gaussian));
    Assign(ParamOf(*net, "x.value").data(), Values(kRows, 0.5));
    Assign(ParamOf(*net, "v.weight").data(), {kWeight});
    Assign(ParamOf(*net, "h.bias").data(), {1 - kWeight / 2});
    Propagate(*net);
    const double mean = gaussian ? 1 : 1 / (1 + std::exp(-1));
    EXPECT_NEAR(GradientsOf(*net).at("v.bias")[0] * 4 / kWeight, mean, 0.1 * mean);
    const double square = gaussian ? 2 : mean;
    EXPECT_NEAR(Objective(*net) * 16 / kWeight / kWeight, square, 0.1 * square);
  }
}

}  // namespace
}  // namespace singa::test
