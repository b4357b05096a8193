#include <algorithm>
#include <map>

#include "graph/passes.h"

namespace singa::graph {
namespace {

using Visibility = Value::Visibility;

/// Returns whether `tail` is all that its subgraph does, and `head` has the only output of its own.
/// An output that outlasts the step must keep its subgraph.
bool JoinsSubgraphs(const Node& head, const Node& tail) {
  const Subgraph& later = *tail.subgraph;
  return head.subgraph->outputs == head.outputs && later.outputs == tail.outputs && later.neuron &&
         head.outputs[0]->visibility == Visibility::kOutput &&
         tail.outputs[0]->visibility == Visibility::kOutput &&
         std::ranges::all_of(later.nodes, [&](const auto& node) {
           return node.get() == &tail || node->for_readers;
         });
}

/// Makes `head` do the work of its only reader, if it can. Returns that reader, or null.
Node* FuseWithReader(Node& head) {
  if (head.outputs.size() != 1 || head.outputs[0]->readers.size() != 1) return nullptr;
  Value& between = *head.outputs[0];
  Node& tail = *between.readers[0];
  const ops::Epilogue epilogue = tail.op->AsEpilogue(tail.context);
  if (epilogue == ops::Epilogue::kNone) return nullptr;
  const bool allowed = tail.subgraph == head.subgraph ? between.visibility == Visibility::kInner
                                                      : JoinsSubgraphs(head, tail);
  // The addend must lie as the sum does.
  const bool alike = std::ranges::all_of(
      tail.inputs, [&](const Edge& edge) { return edge.value->kind == Value::Kind::kComputed; });
  if (!allowed || !alike || !head.op->TryFuse(epilogue)) return nullptr;

  Disconnect(tail);
  for (const Edge& edge : tail.inputs) {
    if (edge.value != &between) Connect(head, *edge.value);
  }
  between.producer = nullptr;
  head.outputs = tail.outputs;
  head.outputs[0]->producer = &head;
  head.RefreshOperands();
  return &tail;
}

/// The head moves to the tail's place, where all its inputs are ready, and gets another turn there.
/// Returns the later subgraph whose place this one must take, or null.
const Subgraph* FuseWithin(Subgraph& subgraph) {
  Subgraph* later = nullptr;
  for (auto place = subgraph.nodes.begin(); later == nullptr && place != subgraph.nodes.end();
       ++place) {
    const Node* const tail = FuseWithReader(**place);
    if (tail == nullptr) continue;
    Subgraph& home = *tail->subgraph;
    *std::ranges::find(home.nodes, tail, &std::unique_ptr<Node>::get) = std::move(*place);
    if (&home != &subgraph) later = &home;
  }
  std::erase(subgraph.nodes, nullptr);
  if (later == nullptr) return nullptr;
  for (std::unique_ptr<Node>& node : std::exchange(later->nodes, {})) {
    node->subgraph = &subgraph;
    subgraph.nodes.push_back(std::move(node));
  }
  subgraph.outputs = later->outputs;
  subgraph.fused.push_back(later);
  return later;
}

}  // namespace

void FuseEpilogues(OpGraph& graph) {
  std::map<const Subgraph*, Subgraph**> places;
  for (Subgraph*& subgraph : graph.order()) places[subgraph] = &subgraph;
  for (Subgraph*& subgraph : graph.order()) {
    if (const Subgraph* later = FuseWithin(*subgraph))
      *places.at(later) = std::exchange(subgraph, nullptr);
  }
  std::erase(graph.order(), nullptr);
}

}  // namespace singa::graph
