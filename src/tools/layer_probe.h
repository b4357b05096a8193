#pragma once

#include <cstdint>
#include <vector>

#include "singa/net/neural_net.h"
#include "singa/tools/gradient_check.h"

namespace singa {

double RootMeanSquare(const std::vector<float>& values);

/// Of either sign, and between 0.5 and 1.5 in size.
std::vector<float> RandomFactors(size_t count, uint64_t key);

/// Checks one layer of a training net that neither fuses nor shares memory, and has run forward.
/// A loss's sum is divided by its own count and `other_count`, that of the rest of the step.
std::vector<GradientFinding> ProbeLayer(const NeuralNet& net, Layer& layer, double other_count,
                                        const GradientCheckOptions& options);

}  // namespace singa
