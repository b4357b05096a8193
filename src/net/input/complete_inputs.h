#pragma once

#include "singa/net/neural_net.h"

namespace singa {

/// Writes into the inputs of `proto` what they have left to the data of `net`, so that a net can
/// predict without that. An input whose data was never opened takes the shape of `net`'s input of
/// its name, or else of the first.
void CompleteInputs(NetProto& proto, const NeuralNet& net);

}  // namespace singa
