#include <algorithm>

#include "net/fusable.h"
#include "net/passes/passes.h"

namespace singa {
namespace {

/// Makes `head` do the work of its only reader, if it can. Returns that reader, or null.
Layer* AbsorbReader(Layer& head) {
  Node& node = head.node();
  auto* const fusable = dynamic_cast<Fusable*>(&head);
  if (fusable == nullptr || node.kept || node.destinations.size() != 1) return nullptr;
  Layer* const tail = node.destinations.front();
  const Node& absorbed = tail->node();
  const auto* const candidate = dynamic_cast<const Fusable*>(tail);
  // An output that nothing reads is a result of the net, and must keep its name.
  if (candidate == nullptr || absorbed.kept || absorbed.destinations.empty()) return nullptr;

  const Tail operation = candidate->AsTail();
  const size_t other = absorbed.sources.front() == &head ? 1 : 0;
  if (operation == Tail::kNone || !fusable->Absorb(operation)) return nullptr;
  if (operation == Tail::kAdd) {
    Layer* const addend = absorbed.sources[other];
    head.AddSrcLayer(addend, absorbed.edges[other].output);
    std::ranges::replace(addend->node().destinations, tail, &head);
  }
  node.destinations = absorbed.destinations;
  for (const Layer* reader : node.destinations)
    std::ranges::replace(reader->node().sources, tail, &head);
  node.fused.push_back(tail->name());
  return tail;
}

}  // namespace

void Fuse(Graph& graph) {
  for (auto place = graph.begin(); place != graph.end(); ++place) {
    const Layer* tail = AbsorbReader(**place);
    if (tail == nullptr) continue;
    // The head moves to the tail's place, where all its inputs are ready, and gets another turn.
    *std::find_if(place, graph.end(), [&](const auto& layer) { return layer.get() == tail; }) =
        std::move(*place);
  }
  std::erase(graph, nullptr);
}

}  // namespace singa
