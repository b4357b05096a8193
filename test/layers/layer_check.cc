#include "layers/layer_check.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>

namespace singa::test {
namespace {

double Dot(const Values& a, const Values& b) {
  return std::inner_product(a.data(), a.data() + a.size(), b.data(), 0.0);
}

/// The slope of `f` at 0, unless halving the step shows a kink worth more than `tolerance`.
std::optional<double> SmoothSlope(const std::function<double(double)>& f, double at_zero,
                                  double tolerance) {
  for (const double h : {0x1p-7, 0x1p-10}) {
    const double near_left = f(-h);
    const double near_right = f(h);
    const double far_left = f(-2 * h);
    const double far_right = f(2 * h);
    const double slope = (near_right - near_left) / (2 * h);
    // On a smooth curve both of these vanish, up to higher orders.
    const double odd = (far_right - far_left) / (4 * h) - slope;
    const double even =
        (far_right + far_left - 4 * (near_right + near_left) + 6 * at_zero) / (2 * h);
    if (std::fabs(odd) < tolerance / 2 && std::fabs(even) < tolerance) return slope;
  }
  return std::nullopt;
}

/// A layer that reads the case's sources, and the Dot layer "<name>_dot" after it.
std::string CopyOf(const LayerCase& layer, const std::string& name, const std::string& params) {
  std::string sources;
  for (const std::string& read : layer.reads) sources += fmt::format(" srclayers: '{}'", read);
  for (size_t i = 0; layer.reads.empty() && i < layer.sources.size(); ++i) {
    sources += fmt::format(" srclayers: 'x{}'", i);
  }
  return fmt::format(
      "layer {{ name: '{0}' {1} {2} {3} }} layer {{ name: '{0}_dot' user_type: 'Dot' }}", name,
      layer.conf, sources, params);
}

std::string SourcesOf(const LayerCase& layer, Layout layout) {
  std::string text;
  for (size_t i = 0; i < layer.sources.size(); ++i) {
    text += Source(fmt::format("x{}", i), layer.sources[i], layout);
  }
  return text;
}

/// The change of the reference's output along `direction` in one argument. In doubles the step can
/// be so small that it crosses no kink.
Values Derivative(const LayerCase& layer, Arguments arguments, size_t index,
                  const Values& direction) {
  constexpr double kStep = 1e-8;
  Values& x = arguments[index].values;
  for (size_t i = 0; i < x.size(); ++i) x[i] += kStep * direction[i];
  Values change = layer.reference(arguments).values;
  for (size_t i = 0; i < x.size(); ++i) x[i] -= 2 * kStep * direction[i];
  const Values before = layer.reference(arguments).values;
  for (size_t i = 0; i < change.size(); ++i) change[i] = (change[i] - before[i]) / (2 * kStep);
  return change;
}

/// Gives the net's parameters values that depend on their names alone.
Arguments Randomize(const NeuralNet& net, double spread) {
  Arguments arguments;
  for (const Param* param : net.params()) {
    const double high = param->spec().role == "value" ? spread : 1;
    const double low = param->spec().role == "running_var" ? 0.2 : -high;
    arguments.push_back(
        {param->shape(), RandomValues(param->shape().elements(), param->name(), low, high)});
    Assign(param->data(), arguments.back().values);
  }
  return arguments;
}

}  // namespace

testing::AssertionResult MatchesFiniteDifferences(NeuralNet& net, bool training) {
  constexpr size_t kProbes = 8;
  net.LoadBatch({});
  net.Forward(training);
  const double objective = Objective(net);
  net.Backward();
  const NamedValues gradients = GradientsOf(net);
  double squares = 0;
  size_t count = 0;
  for (const auto& entry : gradients) {
    squares += Dot(entry.second, entry.second);
    count += entry.second.size();
  }
  const double typical = std::sqrt(squares / static_cast<double>(count));

  int smooth = 0;
  int kinked = 0;
  for (const auto& [name, gradient] : gradients) {
    const Tensor& tensor = ParamOf(net, name).data();
    std::vector<float> values = tensor.ToVector();
    const size_t probes = std::min(kProbes, values.size());
    const Values places = RandomValues(kProbes, name, 0, 0.999);
    for (size_t probe = 0; probe < probes; ++probe) {
      const size_t i =
          probes == values.size()
              ? probe
              : static_cast<size_t>(places[probe] * static_cast<double>(values.size()));
      const float original = values[i];
      const auto moved = [&](double step) {
        values[i] = static_cast<float>(original + step);
        tensor.Assign(values);
        net.Forward(training);
        return Objective(net);
      };
      // The constant covers the rounding of a float loss of about 1, divided by the step.
      const double tolerance = 5e-3 * std::max(std::fabs(gradient[i]), typical) + 1e-4;
      const std::optional<double> slope = SmoothSlope(moved, objective, tolerance);
      values[i] = original;
      tensor.Assign(values);
      ++(slope ? smooth : kinked);
      if (!slope || std::fabs(*slope - gradient[i]) <= tolerance) continue;
      return testing::AssertionFailure() << fmt::format(
                 "the gradient of {}[{}] is {}, but the slope is {}", name, i, gradient[i], *slope);
    }
  }
  return testing::AssertionResult(smooth > kinked) << smooth << " smooth, " << kinked << " kinked";
}

void LayerTest::ExpectCorrect(const LayerCase& layer) const {
  const std::string text = SourcesOf(layer, Layout::kRowMajor) + CopyOf(layer, "a", "");
  SCOPED_TRACE(text);
  const auto alone = Build(text);
  std::string shared;
  for (const Param* param : alone->layer("a").GetParams()) {
    shared += fmt::format(" param {{ share_from: '{}' }}", param->name());
  }
  const auto pair = Build(SourcesOf(layer, Layout::kChannelsLast) + CopyOf(layer, "a", "") +
                          CopyOf(layer, "b", shared));
  Randomize(*pair, layer.spread);
  const Arguments arguments = Randomize(*alone, layer.spread);

  const Array expected = layer.reference(arguments);
  for (NeuralNet* net : {alone.get(), pair.get()}) {
    for (int pass = 0; pass < 2; ++pass) {  // The second finds the first one's gradients in place.
      net->Forward(layer.training);
      net->Backward();
    }
    const Array output = SeenBy(*net, "a_dot");
    ASSERT_EQ(output.shape, expected.shape);
    EXPECT_TRUE(Near(output.values, expected.values));
  }

  // One random direction per argument puts every element of its gradient to the test.
  const Values a_weights = DotWeights("a_dot", expected.shape.elements());
  const Values b_weights = DotWeights("b_dot", expected.shape.elements());
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (!alone->params()[i]->trainable()) continue;
    const Values direction = RandomValues(arguments[i].shape.elements(), "direction");
    const Values change = Derivative(layer, arguments, i, direction);
    const auto expect_slope = [&](const Param& param, double slope) {
      const Values gradient = Read(param.grad());
      const double length = std::sqrt(Dot(gradient, gradient) + Dot(change, change));
      EXPECT_NEAR(Dot(gradient, direction), slope, 2e-5 * length) << param.name();
    };
    expect_slope(*alone->params()[i], Dot(change, a_weights));
    expect_slope(*pair->params()[i], Dot(change, a_weights) + Dot(change, b_weights));
  }
  EXPECT_TRUE(MatchesFiniteDifferences(*alone, layer.training));
}

}  // namespace singa::test
