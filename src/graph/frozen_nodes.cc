#include "graph/frozen_nodes.h"

#include <algorithm>
#include <ranges>
#include <set>

namespace singa::graph {

FrozenNodes FindFrozenNodes(const OpGraph& graph, std::span<Value* const> samples,
                            const std::function<bool(const Subgraph&)>& eligible) {
  const std::vector<Node*> nodes = graph.nodes();
  std::set<const Node*> repeated;
  for (const Node* node : nodes) repeated.insert(node->recomputes.begin(), node->recomputes.end());
  std::set<const Value*> of_samples(samples.begin(), samples.end());
  std::set<const Value*> constants;
  const auto is_of_samples = [&](const Value* value) { return of_samples.contains(value); };
  const auto is_known = [&](const Value* value) {
    const bool stored = value->kind != Value::Kind::kComputed && !value->learnable &&
                        value->visibility == Value::Visibility::kInner;
    return stored || is_of_samples(value) || constants.contains(value);
  };

  FrozenNodes found;
  for (Node* node : nodes) {
    const ops::OpTraits traits = node->op->traits();
    const bool reads_samples = std::ranges::any_of(node->inputs, is_of_samples, &Edge::value);
    const bool pure = eligible(*node->subgraph) && traits.effect == ops::OpTraits::Effect::kNone &&
                      !(traits.mixes_rows && reads_samples) && !node->runs_backward() &&
                      !repeated.contains(node) &&
                      std::ranges::all_of(node->inputs, is_known, &Edge::value);
    if (!pure && std::ranges::none_of(node->outputs, is_of_samples)) continue;
    found.needed.push_back(node);
    if (pure)
      (reads_samples ? of_samples : constants).insert(node->outputs.begin(), node->outputs.end());
  }

  std::set<const Node*> replaced;
  const auto is_wanted = [&](const Value* value) {
    return value->visibility > Value::Visibility::kOutput ||
           std::ranges::any_of(value->readers,
                               [&](const Node* reader) { return !replaced.contains(reader); });
  };
  for (Node* node : std::views::reverse(found.needed)) {
    if (std::ranges::none_of(node->outputs, is_of_samples) &&
        std::ranges::any_of(node->outputs, is_wanted))
      continue;
    replaced.insert(found.replaced.emplace_back(node));
    std::ranges::copy_if(node->outputs, std::back_inserter(found.results), is_wanted);
  }
  return found;
}

}  // namespace singa::graph
