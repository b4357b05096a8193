#pragma once

// Computing sequences without their padding; see ops::Packing.

#include <vector>

#include "graph/op_graph.h"

namespace singa::graph {

/// If every node that depends on `tokens` [rows, length] can work on packed tokens, this has those
/// that read scores read only the wanted ones, and returns true. Otherwise it changes nothing. It
/// comes before AssignFormats.
bool TryPacking(OpGraph& graph, const Value& tokens);

/// Returns whether a node that depends on `tokens` draws random numbers, so that equal tokens in
/// two rows need not have equal results.
bool DrawsForTokens(const OpGraph& graph, const Value& tokens);

/// The nodes and values of a graph for which TryPacking has succeeded.
class PackedGraph {
 public:
  /// Sizes the values for so many tokens, before the ops are prepared. `packing` must outlive them.
  PackedGraph(const OpGraph& graph, Value& tokens, int64_t capacity, const ops::Packing& packing);

  /// Once the graph has its memory: has the next passes work on so many tokens.
  void Resize(int64_t tokens);

 private:
  struct Memory {
    Value* value;
    Tensor data = {}, grad = {};
  };

  std::vector<Memory> values_;
  std::vector<Node*> nodes_;
};

}  // namespace singa::graph
