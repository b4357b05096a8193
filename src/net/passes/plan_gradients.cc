#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

#include "net/passes/passes.h"

namespace singa {
namespace {

bool PassesLearnable(const Layer& layer, size_t input) {
  return layer.PassesGradient(input) && layer.node().input(input).learnable;
}

/// Whether a backward pass through the layer would reach a trainable parameter.
bool Learns(const Layer& layer) {
  if (layer.role() == LayerRole::kBridgeDestination) return layer.PassesGradient(0);
  for (size_t i = 0; i < layer.srclayers().size(); ++i) {
    if (PassesLearnable(layer, i)) return true;
  }
  return std::ranges::any_of(layer.GetParams(), &Param::trainable);
}

/// Called in the order of the backward pass, in which the first writer of each gradient overwrites
/// it. `written` collects the parameters that have a writer.
void PlanLayer(const Layer& layer, std::set<const Param*>& written) {
  Node& node = layer.node();
  if (node.context->options.all_gradients && node.role == LayerRole::kNeuron) {
    for (Value& output : node.outputs) output.has_grad = true;
  }
  const bool reached = std::ranges::any_of(node.outputs, &Value::has_grad);
  RequireField(!reached || (node.role != LayerRole::kLoss && node.role != LayerRole::kMetric),
               node.origin,
               "layer \"{}\": a loss depends on its output, but {} passes no gradient back; read "
               "its source instead",
               layer.name(), layer.type());
  const bool bridge =
      node.role == LayerRole::kBridgeSource || node.role == LayerRole::kBridgeDestination;
  node.runs_backward = bridge || ((reached || layer.loss_weight() != 0) && Learns(layer));
  if (!node.runs_backward) return;
  for (size_t i = 0; i < node.edges.size(); ++i) {
    if (!PassesLearnable(layer, i)) continue;
    node.edges[i].wants_grad = true;
    if (!std::exchange(node.input(i).has_grad, true)) node.edges[i].write = Write::kOverwrite;
  }
  for (ParamUse& use : node.param_uses) {
    if (use.param->trainable() && written.insert(&use.param->owner()).second) {
      use.write = Write::kOverwrite;
    }
  }
}

}  // namespace

void PlanGradients(const Graph& graph) {
  for (const auto& layer : graph) {
    const bool learns = Learns(*layer);
    Node& node = layer->node();
    for (Value& output : node.outputs) output.learnable = learns;
    if (node.role == LayerRole::kData)
      node.outputs[0].learnable = node.context->options.all_gradients;
  }
  std::set<const Param*> written;
  for (const auto& layer : std::views::reverse(graph)) PlanLayer(*layer, written);

  // The last writer is the one that comes first in the graph.
  for (const auto& layer : graph) {
    Node& node = layer->node();
    if (!node.runs_backward) continue;
    for (Param* param : node.params) {
      if (written.erase(&param->owner()) > 0) node.finishes.push_back(&param->owner());
    }
  }
}

}  // namespace singa
