#pragma once

// The steps that complete a graph of ops, in their order. Each has a file of its own.

#include "graph/op_graph.h"

namespace singa::graph {

/// Takes out the nodes that nothing depends on.
void DropDeadNodes(OpGraph& graph);

/// Chooses each value's layout and element type, and adds copies where a reader needs others. The
/// parameters must have their formats.
void AssignFormats(OpGraph& graph, const Device& device);

/// Folds additions and ReLUs into the ops before them. A subgraph that is left empty is taken out.
void FuseEpilogues(OpGraph& graph);

/// Decides which gradients are needed, and which writer of each comes first. With `seeds_outputs`,
/// it plans as if a gradient came to every output of a neuron's subgraph.
void PlanGradients(OpGraph& graph, bool seeds_outputs);

/// Chooses the nodes of each segment whose results are dropped after the forward pass, as are all
/// widened parameters, and the cheap results of a packed net. The ops must be prepared.
void PlanRecomputation(OpGraph& graph);

/// Gives every computed value and workspace a place in one arena, which dead tensors hand on if
/// `reuse` is set. Returns the arena's size.
size_t PlanMemory(OpGraph& graph, const std::shared_ptr<Device>& device, bool reuse);

}  // namespace singa::graph
