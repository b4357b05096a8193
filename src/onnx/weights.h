#pragma once

#include <set>

#include "ops/onnx/graph.h"

namespace singa::onnx {

/// Returns the tensors that depend on the values of some, with those themselves.
std::set<std::string> DependentsOf(const Graph& graph, std::set<std::string> tensors);
/// The same for the graph's inputs.
std::set<std::string> DependentsOfInputs(const Graph& graph);

/// Returns the constants that training should change. ONNX does not tell them from masks and
/// tables, so it goes by their use, their names and their values.
std::set<std::string> FindWeights(const Graph& graph);

}  // namespace singa::onnx
