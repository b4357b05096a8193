#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "net/passes/passes.h"

namespace singa {
namespace {

bool InOneSegment(const Node& a, const Node& b) {
  return a.segment == b.segment && a.time == b.time;
}

/// Whether a second forward pass would give the same results and change nothing else, and only its
/// own segment would miss the first ones. Nothing is known of what a user's layer counts.
bool CanRepeat(const Layer& layer) {
  const Node& node = layer.node();
  const auto carried = [](const Param* param) { return param->spec().carried; };
  const auto inside = [&](const Layer* reader) { return InOneSegment(node, reader->node()); };
  return node.role == LayerRole::kNeuron && !node.user && !node.kept && node.metrics.empty() &&
         !IsOutput(node.proto) && std::ranges::none_of(node.params, carried) &&
         !node.destinations.empty() && std::ranges::all_of(node.destinations, inside);
}

/// Whether the backward pass, or a layer in `repeated`, needs results of it that are worth
/// dropping.
bool IsMissed(const Layer& layer, const std::set<const Layer*>& repeated) {
  const Node& node = layer.node();
  const size_t output_bytes = layer.shape().elements() * SizeOf(node.dtype);
  if (node.runs_backward &&
      (node.memory.backward_outputs || node.memory.saved_bytes >= output_bytes)) {
    return true;
  }
  return std::ranges::any_of(node.destinations, [&](const Layer* reader) {
    const Node& next = reader->node();
    const size_t input = std::ranges::find(next.sources, &layer) - next.sources.begin();
    return repeated.contains(reader) || (next.runs_backward && input < next.memory.backward_inputs);
  });
}

}  // namespace

void PlanRecomputation(const Graph& graph) {
  // The layer of each segment whose backward pass comes first.
  std::map<std::pair<std::string, std::optional<int64_t>>, Node*> openers;
  std::set<const Layer*> repeated;
  for (const auto& layer : std::views::reverse(graph)) {
    Node& node = layer->node();
    if (node.segment.empty()) continue;
    Node*& opener = openers[{node.segment, node.time}];
    if (opener == nullptr && node.runs_backward) opener = &node;
    if (opener == nullptr || !CanRepeat(*layer) || !IsMissed(*layer, repeated)) continue;
    repeated.insert(layer.get());
    opener->recomputes.insert(opener->recomputes.begin(), layer.get());
  }
}

}  // namespace singa
