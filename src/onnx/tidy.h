#pragma once

#include "ops/onnx/graph.h"

namespace singa::onnx {

/// Makes constants of the Constant nodes, and drops what no output depends on.
void Tidy(Graph& graph);

}  // namespace singa::onnx
