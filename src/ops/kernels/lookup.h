// Between ids and rows. `ids` is a vector of any stride, whose floats hold whole numbers.
#pragma once

#include "singa/core/tensor.h"

namespace singa::ops {

/// Throws InputError if the host can see the ids, and one is not from 0 to `entries` - 1.
void RequireIds(const Tensor& ids, int64_t entries);

/// y[i] = table[ids[i]], for row-major matrices. Without a table, y is one-hot. A bad id gives NaN.
void LookUp(const Tensor& table, const Tensor& ids, const Tensor& y);
void LookUpBackward(const Tensor& ids, const Tensor& dy, const Sink& dtable);

/// Writes the indices of each row's largest values, best first. NaN wins, and of equal values the
/// later one.
void RankLargest(const Tensor& x, const Tensor& indices);

}  // namespace singa::ops
