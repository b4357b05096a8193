#pragma once

#include <algorithm>

#include "singa/job.pb.h"

namespace singa {

/// Returns whether the layer's own `include` and `exclude` admit it to the phase.
inline bool InPhase(const LayerProto& layer, Phase phase) {
  return (layer.include().empty() || std::ranges::count(layer.include(), phase) > 0) &&
         std::ranges::count(layer.exclude(), phase) == 0;
}

}  // namespace singa
