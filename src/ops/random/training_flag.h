#pragma once

#include "singa/core/tensor.h"

namespace singa::ops {

/// For Layer::Define. Returns a scalar that is 1 in a pass that trains, and otherwise 0.
Tensor TrainingFlag();

}  // namespace singa::ops
