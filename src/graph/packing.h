#pragma once

// Computing sequences without their padding; see ops::Packing.

#include <vector>

#include "graph/op_graph.h"

namespace singa::graph {

/// The outputs of an input layer that are to be packed.
struct PackedInputs {
  std::vector<Value*> tokens;  ///< Each is [rows, length], and all have the same padding.
  /// For fields: the lengths of their rows. Without any, they are a text's, whose net ends in
  /// scores for each token.
  std::vector<const Value*> lengths = {};
};

/// If every node that depends on the tokens can work on them packed, this has those that read
/// scores read only the wanted ones, and returns true. Otherwise it changes nothing. It comes
/// before AssignFormats.
bool TryPacking(OpGraph& graph, const PackedInputs& inputs);

/// Returns whether a node that depends on the tokens draws random numbers, so that equal tokens in
/// two rows need not have equal results.
bool DrawsForTokens(const OpGraph& graph, const PackedInputs& inputs);

/// The nodes and values of a graph for which TryPacking has succeeded.
class PackedGraph {
 public:
  /// Sizes the values for so many tokens, before the ops are prepared. `packing` must outlive them.
  PackedGraph(const OpGraph& graph, const PackedInputs& inputs, int64_t capacity,
              const ops::Packing& packing);

  /// Once the graph has its memory: has the next passes work on so many tokens.
  void Resize(int64_t tokens);

 private:
  struct Memory {
    Value* value;
    Tensor data = {}, grad = {};
  };

  std::vector<Memory> values_;
  std::vector<Node*> nodes_;
  int64_t tokens_ = -1;  // Of the last Resize.
};

}  // namespace singa::graph
