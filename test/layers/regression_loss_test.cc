#include <algorithm>
#include <cmath>

#include "layers/layer_check.h"

namespace singa::test {
namespace {

using RegressionLossTest = LayerTest;
SINGA_ON_EVERY_DEVICE(RegressionLossTest);

/// A loss of one prediction x and its target t, and its derivative, as PyTorch defines them.
struct Definition {
  std::string conf;
  double (*error)(double x, double t);
  double (*slope)(double x, double t);
};

double Sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

const std::vector<Definition> definitions = {
    {"type: kMSELoss", [](double x, double t) { return (x - t) * (x - t); },
     [](double x, double t) { return 2 * (x - t); }},
    {"type: kMAELoss", [](double x, double t) { return std::abs(x - t); },
     [](double x, double t) { return x == t ? 0 : std::copysign(1, x - t); }},
    {"type: kHuberLoss huber_conf { delta: 0.5 }",
     [](double x, double t) {
       return std::abs(x - t) < 0.5 ? (x - t) * (x - t) / 2 : 0.5 * (std::abs(x - t) - 0.25);
     },
     [](double x, double t) { return std::clamp(x - t, -0.5, 0.5); }},
    {"type: kBinaryCrossEntropyLoss",
     [](double x, double t) { return -t * std::log(Sigmoid(x)) - (1 - t) * std::log(Sigmoid(-x)); },
     [](double x, double t) { return Sigmoid(x) - t; }}};

/// Runs both passes with these values of "x", and compares them with the definition.
void ExpectAsDefined(NeuralNet& net, const Definition& definition, const Values& x, const Values& t,
                     double weight) {
  SCOPED_TRACE(definition.conf);
  Assign(ParamOf(net, "x.value").data(), x);
  Propagate(net);
  const double share = weight / static_cast<double>(x.size());
  double loss = 0;
  Values gradient;
  for (size_t i = 0; i < x.size(); ++i) {
    loss += share * definition.error(x[i], t[i]);
    gradient.push_back(share * definition.slope(x[i], t[i]));
  }
  EXPECT_TRUE(Near(Values{Objective(net)}, {loss}));
  EXPECT_TRUE(Near(GradientsOf(net).at("x.value"), gradient));
}

TEST_P(RegressionLossTest, EachIsTheMeanOverAllElements) {
  for (const Definition& definition : definitions) {
    for (const Shape& shape : {Shape{1, 1}, Shape{5, 7}, Shape{3, 2, 2, 3}}) {
      const auto net = Build(
          Source("x", shape, Layout::kChannelsLast) + Source("t", shape) +
          fmt::format("layer {{ {0} srclayers: ['x', 't'] }} layer {{ {0} srclayers: ['x', 't'] "
                      "loss_weight: 0.5 }}",
                      definition.conf));
      const Values t = RandomValues(shape.elements(), "t", 0, 1);
      Values x = RandomValues(shape.elements(), "x", -2, 2);
      if (x.size() > 1) x[1] = t[1];
      Assign(ParamOf(*net, "t.value").data(), t);
      ExpectAsDefined(*net, definition, x, t, 1.5);
    }
  }
}

TEST_P(RegressionLossTest, ATargetWithParametersBehindItLearnsToo) {
  std::vector<std::string> losses = {"type: kEuclideanLoss"};
  for (const Definition& definition : definitions) losses.push_back(definition.conf);
  for (const std::string& loss : losses) {
    const auto net = Build(Source("x", {5, 7}) + Source("t", {5, 7}) +
                           fmt::format("layer {{ {} srclayers: ['x', 't'] }}", loss));
    Assign(ParamOf(*net, "x.value").data(), RandomValues(35, "x", -2, 2));
    Assign(ParamOf(*net, "t.value").data(), RandomValues(35, "t", 0, 1));
    EXPECT_TRUE(MatchesFiniteDifferences(*net)) << loss;
  }
}

TEST_P(RegressionLossTest, AColumnIsPairedWithItsLabels) {
  const Values labels = RandomValues(100, "t", 0, 1);
  const IdxData data(labels);
  for (const Definition& definition : definitions) {
    const std::string loss = "layer { " + definition.conf + " }";
    const auto net = Build(data.Input(100) + Source("x", {100, 1}) + loss);
    ExpectAsDefined(*net, definition, RandomValues(100, "x"), labels, 1);
    EXPECT_TRUE(MatchesFiniteDifferences(*net));
    EXPECT_TRUE(Refuses([&] { Build(data.Input(100) + Source("x", {100, 2}) + loss); },
                        "the prediction [100, 2] and the target [100]"));
    Assign(ParamOf(*net, "x.value").data(), Values(100, NAN));
    Propagate(*net);
    EXPECT_TRUE(std::isnan(Objective(*net))) << definition.conf;
  }
}

TEST_P(RegressionLossTest, BinaryCrossEntropyTakesHugeScoresAndCountsHits) {
  const IdxData data({1, 0, 1, 0, 0.75});
  const auto net =
      Build(data.Input(5) + Source("x", {5, 1}) + "layer { type: kBinaryCrossEntropyLoss }");
  Assign(ParamOf(*net, "x.value").data(), {1e30, -1e30, -500, 1000, 0});
  Propagate(*net);
  EXPECT_TRUE(Near(Values{Objective(*net)}, {(1500 + std::log(2)) / 5}));
  EXPECT_TRUE(Near(GradientsOf(*net).at("x.value"), {0, 0, -0.2, 0.2, -0.05}));
  Performance performance(*net);
  performance.Update();
  EXPECT_EQ(Report{.metrics = performance.metrics()}.Find("accuracy"), 0.6);
}

TEST_P(RegressionLossTest, BinaryLabelsOutOfRangeAreNamed) {
  for (const double bad : {-1.0, 1.5}) {
    const IdxData data({0, bad, 1});
    EXPECT_TRUE(Refuses(
        [&] {
          Build(data.Input(3) + Source("x", {3, 1}) + "layer { type: kBinaryCrossEntropyLoss }");
        },
        fmt::format(": row 2 has the label {}, but", bad)));
  }
}

}  // namespace
}  // namespace singa::test
