#include <algorithm>
#include <ranges>

#include "graph/passes.h"

namespace singa::graph {
namespace {

bool IsDead(const Node& node) {
  const ops::OpTraits traits = node.op->traits();
  return traits.effect != ops::OpTraits::Effect::kWrites &&
         std::ranges::all_of(node.outputs, [](const Value* output) {
           return output->readers.empty() && output->visibility == Value::Visibility::kInner;
         });
}

}  // namespace

void DropDeadNodes(OpGraph& graph) {
  for (Subgraph* subgraph : std::views::reverse(graph.order())) {
    for (std::unique_ptr<Node>& node : std::views::reverse(subgraph->nodes)) {
      if (!IsDead(*node)) continue;
      Disconnect(*node);
      for (Value* output : node->outputs) output->producer = nullptr;
      node.reset();
    }
    std::erase(subgraph->nodes, nullptr);
  }
}

}  // namespace singa::graph
