#pragma once

// Runs the nodes of a graph whose memory is planned. It allocates nothing.

#include "graph/op_graph.h"

namespace singa::graph {

void Forward(Node& node, bool training);
/// Does nothing unless the node is planned to. With `accumulating`, an earlier batch of the step
/// has left gradients in the parameters.
void Backward(Node& node, bool accumulating);

}  // namespace singa::graph
