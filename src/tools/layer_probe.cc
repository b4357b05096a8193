// The objective is a weighted sum of a layer's results: its outputs with random weights, or its
// loss. A probe moves one tensor both ways along a direction, by steps of several sizes. It is
// right if any of them gives the gradient's slope, and wrong only if one that neither a kink nor
// rounding can explain gives another.

#include "tools/layer_probe.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <ranges>
#include <set>

#include "core/check.h"
#include "core/random.h"
#include "net/layer_passes.h"
#include "net/layer_state.h"
#include "net/param_store.h"
#include "net/user/opaque_op.h"
#include "ops/kernels/elementwise.h"
#include "singa/ops/ops.h"

namespace singa {
namespace {

using Floats = std::vector<float>;
using Verdict = GradientFinding::Verdict;

struct Target {
  std::string name;
  Tensor value, grad;
};

struct Slope {
  double value = 0;
  double doubt = 0;  ///< How far kinks, curvature and rounding may have moved it.
};

class Prober {
 public:
  Prober(const NeuralNet& net, Layer& layer, double other_count,
         const GradientCheckOptions& options)
      : layer_(layer),
        state_(layer.state()),
        options_(options),
        statistics_(net.setup().params->common_statistics()),
        first_statistics_(Clone(statistics_)) {
    FindResults(other_count);
    FindTargets();
    base_ = Evaluate();
  }

  std::vector<GradientFinding> Run() {
    const bool repeats = Evaluate() == base_;
    const std::vector<Floats> gradients = Gradients(0);
    const std::vector<std::string> breaches = FindBreaches(gradients);
    std::vector<GradientFinding> findings;
    for (size_t i = 0; i < targets_.size(); ++i) {
      GradientFinding finding{layer_.name(), layer_.type(), targets_[i].name, Verdict::kUndecided,
                              repeats ? "undecided, for kinks or rounding"
                                      : "undecided, as the same pass gave two results"};
      if (repeats) Judge(targets_[i], gradients[i], finding);
      if (finding.verdict == Verdict::kRight) {
        finding.detail = breaches[i];
        if (!breaches[i].empty()) finding.verdict = Verdict::kWrong;
      }
      findings.push_back(std::move(finding));
    }
    Evaluate();  // For the layers after it.
    return findings;
  }

 private:
  void FindResults(double other_count) {
    for (const graph::Value* output : state_.subgraph->outputs) {
      if (!output->has_grad || !output->grad.defined() || layer_.role() != LayerRole::kNeuron)
        continue;
      const Floats factors =
          RandomFactors(output->data.size(), RandomKey(results_.size(), "probe"));
      weights_.insert(weights_.end(), factors.begin(), factors.end());
      results_.push_back(output->data);
      seeds_.emplace_back(output->grad, factors);
    }
    for (const MetricSlot& metric : state_.metrics) {
      if (metric.name != "loss" || layer_.loss_weight() == 0) continue;
      const double count = metric.tally->data.ToVector()[1] + other_count;
      weights_.push_back(count > 0 ? layer_.loss_weight() / count : 0);
      results_.push_back(metric.tally->data.Slice(0, 0, 1));
    }
  }

  /// A tensor that the layer also reads without a gradient is left out, as moving it moves that
  /// too.
  void FindTargets() {
    std::set<const graph::Value*> seen;
    const auto add = [&](const graph::Value& value, std::string name) {
      if (!value.has_grad || !seen.insert(&value).second) return;
      bool read = false;
      for (const auto& node : state_.subgraph->nodes) {
        for (const graph::Edge& edge : node->inputs) {
          if (edge.value != &value) continue;
          if (!edge.wants_grad() && Matters(*node)) return;
          read = read || edge.wants_grad();
        }
      }
      if (read) targets_.push_back({std::move(name), value.data, value.grad});
    };
    for (size_t i = 0; i < state_.sources.size(); ++i) {
      for (const graph::Edge& edge : state_.EdgesOf(i))
        add(*edge.value, fmt::format("input {}", i));
    }
    for (const auto& [param, value] : state_.param_uses) add(*value, param->spec().role);
  }

  /// Returns whether a node that passes no gradient to an input would still change a result by a
  /// small change of that.
  static bool Matters(const graph::Node& node) {
    return node.op->traits().name == "Opaque" || node.op->traits().name == "Copy";
  }

  Floats Evaluate() const {
    ForwardLayer(layer_, true);
    ops::Copy(first_statistics_, {statistics_});
    Floats all;
    for (const Tensor& result : results_)
      std::ranges::copy(result.ToVector(), std::back_inserter(all));
    return all;
  }

  /// What the backward pass leaves in gradients that hold `start`. With `forget`, whatever the
  /// layer says that it does not read is NaN meanwhile.
  std::vector<Floats> Gradients(float start, bool forget = false) const {
    ForwardLayer(layer_, true);
    for (const auto& [grad, factors] : seeds_) grad.Assign(factors);
    for (const Target& target : targets_) ops::Fill(target.grad, start);
    std::vector<std::pair<Tensor, Tensor>> forgotten;
    for (const Tensor& tensor : forget ? Unread() : std::vector<Tensor>()) {
      forgotten.emplace_back(tensor, Clone(tensor));
      ops::Fill(tensor, NAN);
    }
    BackwardLayer(layer_, false);
    for (const auto& [tensor, before] : std::views::reverse(forgotten)) ops::Copy(before, {tensor});
    ops::Copy(first_statistics_, {statistics_});
    std::vector<Floats> gradients;
    gradients.reserve(targets_.size());
    for (const Target& target : targets_) gradients.push_back(target.grad.ToVector());
    return gradients;
  }

  std::vector<Tensor> Unread() const {
    const graph::Node& node = state_.opaque->node();
    const Tensor& scratch = node.context.workspace.scratch;
    std::vector<Tensor> unread = {scratch.Carve(0, {scratch.size() / int64_t{sizeof(float)}})};
    for (size_t i = 0; i < state_.sources.size(); ++i) {
      if (!node.memory.ReadsInput(i)) unread.push_back(node.context.input(i));
    }
    for (const graph::Value* output : node.outputs) {
      if (!node.memory.reads_outputs) unread.push_back(output->data);
    }
    return unread;
  }

  /// For each gradient of an opaque layer, how it would go wrong beside other layers, if it would.
  std::vector<std::string> FindBreaches(const std::vector<Floats>& gradients) const {
    std::vector<std::string> breaches(targets_.size());
    if (!state_.opaque) return breaches;
    graph::Node& node = state_.opaque->node();
    float start = 1;
    for (const Floats& gradient : gradients) {
      for (const float value : gradient) start = std::max(start, std::fabs(value));
    }
    const auto expect = [&](Write write, bool forget, const char* breach) {
      using Gradient = graph::Edge::Gradient;
      for (graph::Edge& edge : node.inputs) {
        if (edge.wants_grad())
          edge.gradient = write == Write::kAdd ? Gradient::kAdds : Gradient::kOverwrites;
      }
      const float kept = write == Write::kAdd ? start : 0;
      const auto near = [&](float sum, float alone) {
        return std::fabs(sum - alone - kept) < start / 2;
      };
      const std::vector<Floats> sums = Gradients(start, forget);
      for (size_t i = 0; i < breaches.size(); ++i) {
        if (breaches[i].empty() && !std::ranges::equal(sums[i], gradients[i], near))
          breaches[i] = breach;
      }
    };
    if (!node.memory.only_adds) {
      expect(Write::kOverwrite, false,
             "it says obeys_sinks, but adds where it is told to overwrite");
    }
    expect(Write::kAdd, false, "ComputeGradient writes over this gradient, and must add to it");
    expect(Write::kAdd, true,
           "ComputeGradient reads scratch memory, or a tensor that its MemoryUse gives up");
    return breaches;
  }

  Slope Measure(const Target& target, const Floats& values, const Floats& direction,
                double step) const {
    const auto moved = [&](double by) {
      Floats shifted = values;
      for (size_t i = 0; i < values.size(); ++i)
        shifted[i] += static_cast<float>(by * direction[i]);
      target.value.Assign(shifted);
      return Evaluate();
    };
    const Floats above = moved(step);
    const Floats below = moved(-step);
    double rise = 0, bend = 0, changed = 0, largest = 0;
    for (size_t i = 0; i < base_.size(); ++i) {
      const double size = weights_[i] * base_[i];
      rise += weights_[i] * (static_cast<double>(above[i]) - below[i]);
      bend += std::pow(weights_[i] * (static_cast<double>(above[i]) + below[i]) - 2 * size, 2);
      changed += above[i] != below[i] ? size * size : 0;
      largest = std::max(largest, std::fabs(size));
    }
    const double rounding =
        4 * std::numeric_limits<float>::epsilon() * (std::sqrt(changed) + largest);
    return {rise / (2 * step), (std::sqrt(bend) + rounding) / step};
  }

  /// `where` is the element that `direction` moves, for the message.
  void Probe(const Target& target, const Floats& gradient, const Floats& direction,
             const std::string& where, GradientFinding& finding) const {
    const Floats values = target.value.ToVector();
    const double size = RootMeanSquare(values);
    double claimed = 0;
    for (size_t i = 0; i < values.size(); ++i) claimed += double{gradient[i]} * direction[i];
    std::optional<Slope> against;
    bool matches = false;
    for (const double share : {1e-2, 1e-3, 1e-1, 1e-4}) {
      const Slope slope = Measure(target, values, direction, share * (size > 0 ? size : 1));
      const double gap = std::fabs(slope.value - claimed);
      matches =
          gap <= options_.tolerance * std::max(std::fabs(claimed), RootMeanSquare(gradient) / 10);
      if (matches) break;
      if (gap > 2 * slope.doubt && (!against || slope.doubt < against->doubt)) against = slope;
    }
    target.value.Assign(values);
    if (matches) {
      finding.verdict = Verdict::kRight;
    } else if (against) {
      finding.verdict = Verdict::kWrong;
      const bool doubled =
          layer_.role() == LayerRole::kLoss && std::fabs(claimed / against->value - 2) < 0.05;
      finding.detail = fmt::format(
          "{} its gradient is {:.4g}, and finite differences give {:.4g}{}", where, claimed,
          against->value,
          doubled ? "; a step may have more samples than one batch, so multiply by loss_scale()"
                  : "");
    }
  }

  void Judge(const Target& target, const Floats& gradient, GradientFinding& finding) const {
    if (!std::isfinite(RootMeanSquare(gradient))) {
      finding.verdict = Verdict::kWrong;
      finding.detail = "its gradient is not finite";
      return;
    }
    const auto count = static_cast<int64_t>(gradient.size());
    const uint64_t key = RandomKey(0, layer_.name(), target.name);
    const RandomPermutation order(key, 0, count);
    std::vector<int64_t> elements = {
        std::ranges::max_element(gradient, {}, [](float x) { return std::fabs(x); }) -
            gradient.begin(),
        0, count - 1};
    for (int64_t i = 0; i < std::min<int64_t>(options_.probes, count); ++i)
      elements.push_back(order(i));
    for (const int64_t element : elements) {
      Floats direction(count);
      direction[element] = 1;
      Probe(target, gradient, direction,
            fmt::format("at element {} of {}", element, target.value.shape()), finding);
      if (finding.verdict == Verdict::kWrong) return;
    }
    Probe(target, gradient, RandomFactors(count, key), "along a random direction", finding);
  }

  Layer& layer_;
  const LayerState& state_;
  const GradientCheckOptions& options_;
  const Tensor statistics_, first_statistics_;
  std::vector<Tensor> results_;
  std::vector<double> weights_;                   // One for each element of the results.
  std::vector<std::pair<Tensor, Floats>> seeds_;  // The gradient of each output.
  std::vector<Target> targets_;
  Floats base_;
};

}  // namespace

double RootMeanSquare(const Floats& values) {
  double sum = 0;
  for (const double value : values) sum += value * value;
  return std::sqrt(sum / static_cast<double>(values.size()));
}

Floats RandomFactors(size_t count, uint64_t key) {
  Floats factors(count);
  for (size_t i = 0; i < count; ++i) {
    const double draw = 2 * RandomUniform(key, i) - 1;
    factors[i] = static_cast<float>(draw + std::copysign(0.5, draw));
  }
  return factors;
}

std::vector<GradientFinding> ProbeLayer(const NeuralNet& net, Layer& layer, double other_count,
                                        const GradientCheckOptions& options) {
  return Prober(net, layer, other_count, options).Run();
}

}  // namespace singa
