#pragma once

// ONNX does not say which axis is a batch, so singa finds out by running the graph.

#include "onnx/import_layers.h"

namespace singa::onnx {

/// Simplifies the graph, and has it take any number of samples where it can. Of each input, only
/// the first two sizes may be free. Throws InputError.
Batching PrepareForBatches(Graph& graph);

}  // namespace singa::onnx
