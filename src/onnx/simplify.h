#pragma once

// Rewriting a graph before its nodes become layers.

#include "ops/onnx/graph.h"

namespace singa::onnx {

/// Puts one node in the place of each group that spells out a GELU or a layer norm, as older
/// operator sets have to. Then drops the nodes that `output` does not depend on.
void Simplify(Graph& graph, const std::string& output);

}  // namespace singa::onnx
