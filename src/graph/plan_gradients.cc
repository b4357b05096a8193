#include <algorithm>
#include <ranges>
#include <set>

#include "graph/passes.h"

namespace singa::graph {
namespace {

bool PassesLearnable(const Node& node, size_t input) {
  return node.inputs[input].value->learnable && node.op->PassesGradient(input);
}

/// Returns whether a backward pass through the node would reach a gradient that is wanted.
bool Learns(const Node& node) {
  return std::ranges::any_of(std::views::iota(size_t{0}, node.inputs.size()),
                             [&](size_t input) { return PassesLearnable(node, input); });
}

/// Returns the value that stands for all which have this one's gradient.
const Value* GradientOwnerOf(const Edge& edge) {
  const Value* const value = edge.value;
  return value->kind == Value::Kind::kParameter && value->original != nullptr ? value->original
                                                                              : value;
}

/// An op may come to its inputs in any order, so it can only add to a gradient that it has twice.
/// And it is prepared for one way of writing that of its first input, while a parameter's changes.
bool CanOverwrite(const Node& node, size_t input) {
  const Edge& edge = node.inputs[input];
  return (input > 0 || edge.value->kind == Value::Kind::kComputed) &&
         std::ranges::count(node.inputs, GradientOwnerOf(edge), GradientOwnerOf) == 1;
}

/// This is called in the order of the backward pass. `written` collects the gradients that have a
/// writer.
void PlanNode(Node& node, std::set<const Value*>& written) {
  using Gradient = ops::OpTraits::Gradient;
  const Gradient role = node.op->traits().gradient;
  const bool reached =
      role != Gradient::kPassedOn || std::ranges::any_of(node.outputs, &Value::has_grad);
  node.context.backward = role == Gradient::kExchanged || (reached && Learns(node));
  for (size_t i = 0; node.runs_backward() && i < node.inputs.size(); ++i) {
    if (!PassesLearnable(node, i)) continue;
    Edge& edge = node.inputs[i];
    edge.value->has_grad = true;
    edge.gradient = Edge::Gradient::kAdds;
    if (written.insert(GradientOwnerOf(edge)).second) {
      edge.gradient =
          CanOverwrite(node, i) ? Edge::Gradient::kOverwrites : Edge::Gradient::kClearsAndAdds;
    }
  }
  node.RefreshOperands();
}

}  // namespace

void PlanGradients(OpGraph& graph, bool seeds_outputs) {
  const std::vector<Node*> nodes = graph.nodes();
  for (const Node* node : nodes) {
    if (!Learns(*node)) continue;
    for (Value* output : node->outputs) output->learnable = true;
  }
  std::set<const Value*> written;
  const auto seed = [&](Value* value) {
    value->has_grad = true;
    written.insert(value);
  };
  for (const Node* node : nodes) {
    for (Value* output : node->outputs) {
      if (output->seeded) seed(output);
    }
  }
  for (Node* node : std::views::reverse(nodes)) {
    if (seeds_outputs && node->subgraph->neuron && !node->for_readers)
      std::ranges::for_each(node->subgraph->outputs, seed);
    PlanNode(*node, written);
  }
}

}  // namespace singa::graph
