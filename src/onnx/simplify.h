#pragma once

// Rewriting a graph into one that gives the same results with fewer, larger nodes.

#include <set>

#include "onnx/trace.h"

namespace singa::onnx {

/// The tensors of a graph in two runs, whose free sizes all differ.
using TwoRuns = std::array<Facts, 2>;

/// Makes constants of the Constant nodes, and drops what no output depends on.
void Tidy(Graph& graph);

/// Rewrites the sizes in which an exporter has written its batch of so many rows, so that others
/// may fit too. The graph does not change for that batch, of which `facts` are.
void FreeBatch(Graph& graph, const Facts& facts, int64_t rows);

/// Folds constants, and joins the nodes that spell out a linear map, an activation, a norm or
/// attention.
void Simplify(Graph& graph, const TwoRuns& runs);

/// Returns the tensors that depend on the values of some, with those themselves.
std::set<std::string> DependentsOf(const Graph& graph, std::set<std::string> tensors);
/// Returns the constants that training should change. ONNX does not tell them from masks and
/// tables, so it goes by their use and by their names.
std::set<std::string> FindWeights(const Graph& graph);

}  // namespace singa::onnx
