#pragma once

// Runs the nodes of a graph whose memory is planned. It allocates nothing.

#include "graph/op_graph.h"

namespace singa::graph {

/// Hears of each pass of a node just before it runs.
class NodeHook {
 public:
  enum class Pass : uint8_t { kForward, kRecompute, kBackward };

  virtual ~NodeHook() = default;

  virtual void Before(const Node& node, Pass pass) = 0;
};

void Forward(Node& node, bool training, NodeHook* hook = nullptr);
/// Does nothing unless the node is planned to. With `accumulating`, an earlier batch of the step
/// has left gradients in the parameters.
void Backward(Node& node, bool accumulating, NodeHook* hook = nullptr);

}  // namespace singa::graph
