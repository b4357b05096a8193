#pragma once

// The two ends at which values leave a graph and enter it.

#include <functional>

#include "singa/core/tensor.h"

namespace singa::ops {

/// For Layer::Define. Calls `observer` in each forward pass with the values of `x`, as float32 in
/// either layout. A step with such a node cannot be replayed.
void Observe(const Tensor& x, const std::function<void(const Tensor&)>& observer);

/// For Layer::Define. Returns a tensor that `producer` writes in each forward pass, with the same
/// kernels. It is float32, and channels-last if it has four axes.
Tensor Produce(const Shape& shape, const std::function<void(const Tensor&)>& producer);

}  // namespace singa::ops
