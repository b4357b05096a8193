#pragma once

#include "singa/core/tensor.h"

namespace singa::ops {

/// Adds row `skipped` + t of `table` [positions, features] to position t of each of the sequences
/// `x`. `first` is null, or has the position at which each pass starts, and must outlive the net.
/// In bf16 a transformer's residual stream starts here, so x and the table are rounded only once
/// they are added.
Tensor AddPositions(const Tensor& x, const Tensor& table, int64_t skipped = 0,
                    const int64_t* first = nullptr);

}  // namespace singa::ops
