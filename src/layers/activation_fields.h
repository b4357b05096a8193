#pragma once

// The constants of activation layers, for the layers and for their export.

#include "singa/job.pb.h"

namespace singa {

/// kSTanh is outer * tanh(inner * x).
inline constexpr float kSTanhOuter = 1.7159047F, kSTanhInner = 0.66666667F;

/// Of a kReLU or a kLeakyReLU.
inline float NegativeSlopeOf(const LayerProto& layer) {
  const ReLUProto& conf = layer.relu_conf();
  return layer.type() == kLeakyReLU && !conf.has_negative_slope() ? 0.01F : conf.negative_slope();
}

}  // namespace singa
