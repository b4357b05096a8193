#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "graph/passes.h"

namespace singa::graph {
namespace {

/// Returns whether a second forward pass would give the same results and change nothing else, and
/// only the node's own segment would miss the first ones.
bool CanRepeat(const Node& node) {
  const auto inside = [&](const Node* reader) {
    return reader->subgraph->segment == node.subgraph->segment;
  };
  return node.subgraph->neuron && node.op->traits().effect != ops::OpTraits::Effect::kWrites &&
         std::ranges::all_of(node.outputs, [&](const Value* output) {
           return output->visibility <= Value::Visibility::kOutput &&
                  std::ranges::all_of(output->readers, inside);
         });
}

bool IsReadBackBy(const Node& reader, const Value* value) {
  for (size_t i = 0; reader.runs_backward() && i < reader.inputs.size(); ++i) {
    if (reader.inputs[i].value == value && reader.memory.ReadsInput(i)) return true;
  }
  return false;
}

/// Returns whether the backward pass, or a node in `repeated`, needs results of the node that are
/// worth dropping.
bool IsMissed(const Node& node, const std::set<const Node*>& repeated) {
  return std::ranges::any_of(node.outputs, [&](const Value* output) {
    if (node.runs_backward() &&
        (node.memory.reads_outputs || node.memory.saved_bytes >= output->bytes()))
      return true;
    return std::ranges::any_of(output->readers, [&](const Node* reader) {
      return repeated.contains(reader) || IsReadBackBy(*reader, output);
    });
  });
}

/// Has the first backward pass that reads a cheap node's result compute that again. This saves
/// about a third of a packed transformer's activations.
void DropCheapResult(Node& node, const std::map<const Node*, size_t>& places) {
  if (!node.op->traits().cheap || node.context.packing == nullptr || !node.runs_backward() ||
      node.subgraph->segment || !CanRepeat(node))
    return;
  Node* last = nullptr;
  for (Node* reader : node.outputs[0]->readers) {
    if (IsReadBackBy(*reader, node.outputs[0]) &&
        (last == nullptr || places.at(reader) > places.at(last)))
      last = reader;
  }
  // A reader that is cheap itself would need it earlier.
  const auto is_cheap = [](const Node* reader) { return reader->op->traits().cheap; };
  if (last != nullptr && std::ranges::none_of(node.outputs[0]->readers, is_cheap))
    last->recomputes.push_back(&node);
}

}  // namespace

void PlanRecomputation(OpGraph& graph) {
  std::map<size_t, Node*> openers;  // The node of each segment whose backward pass comes first.
  std::set<const Node*> repeated;
  const std::vector<Node*> nodes = graph.nodes();
  for (Node* node : std::views::reverse(nodes)) {
    const std::optional<size_t> segment = node->subgraph->segment;
    if (!segment) continue;
    Node*& opener = openers[*segment];
    if (opener == nullptr && node->runs_backward()) opener = node;
    if (opener == nullptr || !CanRepeat(*node) || !IsMissed(*node, repeated)) continue;
    repeated.insert(node);
    opener->recomputes.insert(opener->recomputes.begin(), node);
  }
  std::map<const Node*, size_t> places;
  for (const Node* node : nodes) places.emplace(node, places.size());
  for (Node* node : nodes) {
    DropCheapResult(*node, places);
    if (!node->widens() || repeated.contains(node)) continue;
    Node& reader = *node->outputs[0]->readers.front();
    if (IsReadBackBy(reader, node->outputs[0])) reader.recomputes.push_back(node);
  }
}

}  // namespace singa::graph
