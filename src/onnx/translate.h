#pragma once

#include "onnx/net_draft.h"
#include "ops/onnx/graph.h"

namespace singa::onnx {

/// Adds the layers of all the graph's nodes to `net`, and returns the tensor `output`. It adds to
/// the graph's constants. `input` has all its sizes but that of the batch. Throws one InputError
/// for all the nodes that it cannot convert.
Signal Translate(Graph& graph, const Port& input, const std::string& output, NetDraft& net);

}  // namespace singa::onnx
