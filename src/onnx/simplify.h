#pragma once

// Rewriting a graph into one that gives the same results with fewer, larger nodes.

#include "onnx/trace.h"

namespace singa::onnx {

/// The tensors of a graph in three runs: one with few rows, one with more, and one with the few at
/// another length.
using Runs = std::array<Facts, 3>;

/// Folds constants, and joins the nodes that spell out a linear map, an activation, a norm or
/// attention.
void Simplify(Graph& graph, const Runs& runs);

}  // namespace singa::onnx
