#pragma once

#include <functional>
#include <vector>

#include "graph/op_graph.h"

namespace singa::graph {

/// The part of a graph that makes the same of a sample in every step.
struct FrozenNodes {
  /// Computing these, in this order, gives the results. Some are constant, and serve others too.
  std::vector<Node*> needed;
  /// Those of them that the rest of the graph has no need of once it has the results.
  std::vector<Node*> replaced;
  std::vector<Value*> results;  ///< What the rest reads of those.
};

/// `samples` are the outputs of an input layer that depend on nothing but a row's sample.
/// `eligible` says which subgraphs treat each row by itself.
FrozenNodes FindFrozenNodes(const OpGraph& graph, std::span<Value* const> samples,
                            const std::function<bool(const Subgraph&)>& eligible);

}  // namespace singa::graph
