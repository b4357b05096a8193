#pragma once

#include <optional>
#include <utility>

#include "singa/net/layer.h"

namespace singa {

/// Returns the least and the greatest value that an input puts out for a few hundred of its
/// training samples. Returns nothing for another layer, another phase, or data that is made up.
std::optional<std::pair<float, float>> RangeOfTrainingSamples(const Layer& layer);

}  // namespace singa
