#pragma once

// Rewriting a graph before its nodes become layers.

#include "tools/onnx/graph.h"

namespace singa::onnx {

/// Puts a Gelu node in the place of each group of nodes that spells one out, as operator sets
/// before 20 have to. Then drops the nodes that `output` does not depend on.
void Simplify(Graph& graph, const std::string& output);

}  // namespace singa::onnx
