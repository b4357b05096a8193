#pragma once

// Low-rank adaptation, as a job's lora_conf asks for it.

#include <vector>

#include "net/passes/passes.h"
#include "singa/net/graph.h"

namespace singa {

/// A pass: freezes the layers that are not trained in full, and marks those that may get adapters.
void FreezeForLora(LayerSpecs& specs, const LoraProto& conf);

/// Whether the job's train_fully names that parameter.
bool TrainsFully(const LoraProto& conf, const std::string& param);

/// For a layer's Define, once it has added its own parameters. `y` is `x` times its parameter at
/// the place `weight`, which is [outputs, inputs] unless it is `transposed`. Returns `y` with the
/// term of an adapter if that matrix is a target, and otherwise as it is.
Tensor Adapted(Graph& graph, const Layer& layer, size_t weight, bool transposed, const Tensor& x,
               const Tensor& y);

/// Returns those of the whole net, each once.
std::vector<Adapter> AdaptersOf(const NeuralNet& net);

/// Throws FieldError, within the job, if a target or a pattern fits nothing, or an adapter could
/// not be merged.
void RequireSoundAdapters(const NeuralNet& net);

/// The factor of a job's adapters.
float ScaleOf(const LoraProto& conf);

}  // namespace singa
