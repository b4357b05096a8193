#pragma once

#include "singa/core/tensor.h"

namespace singa::ops {

/// Returns x + table[position], for x [batch, positions, features]. `first`, unless it is null,
/// gives the position of the first in each pass. In bf16 a transformer's residual stream starts
/// here, so x and the table are rounded only once they are added.
Tensor AddPositions(const Tensor& x, const Tensor& table, const int64_t* first = nullptr);

}  // namespace singa::ops
