#pragma once

// A net's passes a layer at a time, for a caller that has work to do in between.

#include <span>

#include "net/net_setup.h"

namespace singa {

/// Throws InputError for a net that was built with shapes_only.
void RequireRunnable(const NetSetup& net);

void ForwardLayer(Layer& layer, bool training);
/// Returns the parameters to which no later layer of this pass adds. Without `from_readers`, the
/// outputs' gradients are taken as they are, with nothing from the copies that readers have of
/// them.
std::span<Param* const> BackwardLayer(Layer& layer, bool from_readers = true,
                                      Write write = Write::kOverwrite);

/// For a worker without a batch, where parameters are sharded: gives its parts of them to the
/// others' forward pass, and computes nothing.
void AccompanyForward(const NeuralNet& net);

/// Runs a whole forward pass, with a check after each layer. Returns the first layer whose
/// parameters, outputs or metrics are not finite, or null.
const Layer* FindNonFiniteLayer(const NeuralNet& net, bool training);

}  // namespace singa
