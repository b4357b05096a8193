#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "layers/layer_check.h"

namespace singa::test {
namespace {

using LossTest = LayerTest;
SINGA_ON_EVERY_DEVICE(LossTest);

/// The last pass's value of the first metric of that name.
double MetricOf(NeuralNet& net, const std::string& name) {
  Performance performance(net);
  performance.Update();
  return Report{.metrics = performance.metrics()}.Find(name).value_or(NAN);
}

struct CrossEntropy {
  Values labels, weights;
  double smoothing = 0;
  int top_k = 1;
  int ignored = -1;

  std::string Text(const std::string& extra) const {
    return fmt::format(
        "layer {{ type: kSoftmaxLoss srclayers: 'x' {} softmaxloss_conf {{ class_weight: [{}] "
        "label_smoothing: {} topk: {} ignore_label: {} scale: 0.5 }} }}",
        extra, fmt::join(weights, ", "), smoothing, top_k, ignored);
  }

  /// Returns the loss, and fills in its gradient and the accuracy.
  double Evaluate(const Values& scores, Values& gradient, double& accuracy) const {
    const size_t classes = scores.size() / labels.size();
    const auto weight = [&](size_t j) { return weights.empty() ? 1 : weights[j]; };
    double loss = 0;
    double total = 0;
    double counted = 0;
    accuracy = 0;
    gradient.assign(scores.size(), 0);
    for (size_t row = 0; row < labels.size(); ++row) {
      if (labels[row] == ignored) continue;
      const auto label = static_cast<size_t>(labels[row]);
      const double* const x = &scores[row * classes];
      double sum = 0;
      for (size_t j = 0; j < classes; ++j) sum += std::exp(x[j]);
      double mass = 0;
      for (size_t j = 0; j < classes; ++j) {
        const double target = weight(j) * ((j == label ? 1 - smoothing : 0) +
                                           smoothing / static_cast<double>(classes));
        loss -= target * std::log(std::exp(x[j]) / sum);
        gradient[row * classes + j] = -target;
        mass += target;
      }
      for (size_t j = 0; j < classes; ++j)
        gradient[row * classes + j] += mass * std::exp(x[j]) / sum;
      total += weight(label);
      ++counted;
      if (std::count_if(x, x + classes, [&](double s) { return s > x[label]; }) < top_k) ++accuracy;
    }
    for (double& value : gradient) value /= total;
    accuracy /= counted;
    return loss / total;
  }
};

TEST_P(LossTest, SoftmaxLossOnRandomShapes) {
  for (int trial = 0; trial < 17; ++trial) {
    const Shape shape = trial == 16 ? Shape{801, 43} : Shape{Draw(3, 9), Draw(3, 20)};
    CrossEntropy loss{.smoothing = (trial & 1) != 0 ? 0.25 : 0,
                      .top_k = static_cast<int>(Draw(1, 3))};
    for (int64_t row = 0; row < shape[0]; ++row) loss.labels.push_back(Draw(0, shape[1] - 1));
    if ((trial & 2) != 0) loss.weights = RandomValues(shape[1], "class weights", 0.1, 3);
    if ((trial & 4) != 0) {
      loss.labels[0] = 0;
      loss.labels[1] = loss.ignored = trial < 8 ? -1 : 2;
    }
    const IdxData data(loss.labels);
    // Of the two losses, one overwrites and one adds. With their scales they weigh 1.5 together.
    const std::string text =
        data.Input(shape[0]) + Source("x", shape) + loss.Text("") + loss.Text("loss_weight: 2");
    SCOPED_TRACE(text);
    const auto net = Build(text);
    const Values scores = RandomValues(shape.elements(), "scores", -3, 3);
    Assign(ParamOf(*net, "x.value").data(), scores);
    Propagate(*net);
    Propagate(*net);

    Values gradient;
    double accuracy = 0;
    const double expected = loss.Evaluate(scores, gradient, accuracy);
    for (double& value : gradient) value *= 1.5;
    EXPECT_TRUE(Near(Values{MetricOf(*net, "loss")}, {1.5 * expected}));
    EXPECT_EQ(MetricOf(*net, "accuracy"), accuracy);
    EXPECT_TRUE(Near(GradientsOf(*net).at("x.value"), gradient));
    EXPECT_TRUE(MatchesFiniteDifferences(*net));
  }
}

TEST_P(LossTest, WeightedSmoothedIgnoringCrossEntropyMatchesPyTorch) {
  const CrossEntropy loss{Fixture("cross_entropy.labels").values, {0.5, 2, 1, 3}, 0.2, 1, 2};
  const IdxData data(loss.labels);
  const auto net = Build(data.Input(8) + Source("x", {8, 4}) + loss.Text("loss_weight: 2"));
  Assign(ParamOf(*net, "x.value").data(), Fixture("cross_entropy.x").values);
  Propagate(*net);
  EXPECT_TRUE(Near(Values{Objective(*net)}, Fixture("cross_entropy.loss").values));
  EXPECT_TRUE(Near(GradientsOf(*net).at("x.value"), Fixture("cross_entropy.dx").values));
}

TEST_P(LossTest, SoftmaxLossSurvivesHugeScores) {
  const IdxData data({0, 1});
  const auto net =
      Build(data.Input(2) + Source("x", {2, 2}) + "layer { name: 'loss' type: kSoftmaxLoss }");
  Assign(ParamOf(*net, "x.value").data(), {-5000, 5000, -5000, 5000});
  Propagate(*net);
  EXPECT_EQ(Objective(*net), 5000);
  EXPECT_EQ(Read(net->layer("loss").data()), (Values{0, 1, 0, 1}));
  EXPECT_EQ(GradientsOf(*net).at("x.value"), (Values{-0.5, 0.5, 0, 0}));
}

TEST_P(LossTest, AccuracyTiesFavourTheHigherClass) {
  const auto accuracy = [&](double label, const Values& scores, const std::string& conf) {
    const IdxData data({label, 3});  // The second row is always right.
    const auto net = Build(data.Input(2) + Source("x", {2, 4}) +
                           "layer { type: kAccuracy accuracy_conf {" + conf + "} }");
    Values both = scores;
    both.insert(both.end(), {0, 0, 0, 1});
    Assign(ParamOf(*net, "x.value").data(), both);
    Propagate(*net);
    return MetricOf(*net, "accuracy");
  };
  EXPECT_EQ(accuracy(2, {5, 1, 5, 0}, ""), 1);
  EXPECT_EQ(accuracy(0, {5, 1, 5, 0}, ""), 0.5);
  EXPECT_EQ(accuracy(0, {5, 1, 5, 0}, "topk: 2"), 1);
  EXPECT_EQ(accuracy(0, {7, 7, 7, 7}, "topk: 3"), 0.5);
  EXPECT_EQ(accuracy(1, {7, 7, 7, 7}, "topk: 3"), 1);
  EXPECT_EQ(accuracy(0, {0, 1, 2, 3}, "ignore_label: 0"), 1);
  EXPECT_EQ(accuracy(3, Values(4, NAN), ""), 0.5);
}

TEST_P(LossTest, EuclideanLossIsHalfTheSquaredDistancePerSample) {
  for (const Shape& shape : {Shape{1, 1}, Shape{5, 7}, Shape{3, 2, 2, 3}}) {
    const auto net = Build(Source("x", shape, Layout::kChannelsLast) + Source("t", shape) + R"(
        layer { type: kEuclideanLoss srclayers: ["x", "t"] }
        layer { type: kEuclideanLoss srclayers: ["x", "t"] loss_weight: 0.5 })");
    Propagate(*net);
    Values gradient = ValuesOf(*net).at("x.value");
    const Values target = ValuesOf(*net).at("t.value");
    double loss = 0;
    for (size_t i = 0; i < target.size(); ++i) {
      const double distance = gradient[i] - target[i];
      loss += 1.5 * distance * distance / 2 / static_cast<double>(shape[0]);
      gradient[i] = 1.5 * distance / static_cast<double>(shape[0]);
    }
    EXPECT_TRUE(Near(Values{Objective(*net)}, {loss}));
    EXPECT_TRUE(Near(GradientsOf(*net).at("x.value"), gradient));
    for (double& value : gradient) value = -value;
    EXPECT_TRUE(Near(GradientsOf(*net).at("t.value"), gradient));
  }
  EXPECT_TRUE(
      MatchesFiniteDifferences(*Build(RandomInput(4, {6}) + Source("x", {4, 6}) +
                                      "layer { type: kEuclideanLoss srclayers: ['x', 'data'] }")));
}

TEST_P(LossTest, MisfitsAreNamed) {
  const IdxData data({0, 3, 1});
  const auto refuses = [&](int64_t classes, const std::string& loss, const std::string& message) {
    return Refuses(
        [&] { Build(data.Input(3) + Source("x", {3, classes}) + "layer {" + loss + "}"); },
        message);
  };
  EXPECT_TRUE(refuses(3, "type: kSoftmaxLoss", "row 2 has the label 3"));
  EXPECT_TRUE(refuses(4, "type: kSoftmaxLoss softmaxloss_conf { topk: 5 }", "topk is 5"));
  EXPECT_TRUE(refuses(4, "type: kSoftmaxLoss softmaxloss_conf { class_weight: [1, 2] }",
                      "2 class weights, but 4 scores"));
  EXPECT_TRUE(refuses(4, "type: kEuclideanLoss", "the prediction [3, 4] and the target [3]"));
}

}  // namespace
}  // namespace singa::test
