// Between ids and rows. `ids` is a vector of any stride, of int64 or of floats that hold whole
// numbers.
#pragma once

#include "ops/runtime/used_rows.h"
#include "singa/core/tensor.h"

namespace singa::ops {

/// Throws InputError if the host can see the ids, and one is not from 0 to `entries` - 1.
void RequireIds(const Tensor& ids, int64_t entries);

/// Copies dense bfloat16 or int64 to float32 of the same shape and layout.
void Widen(const Tensor& x, const Tensor& y);

/// y[i] = table[ids[i]], for row-major matrices, of which the table may be bfloat16. Without a
/// table, y is one-hot. A bad id gives NaN.
void LookUp(const Tensor& table, const Tensor& ids, const Tensor& y);
void LookUpBackward(const Tensor& ids, const Tensor& dy, const Sink& dtable);
/// For the CPU, before that: adds the ids to `used`. Unless the sink adds, it first zeroes the rows
/// that were used before, and forgets them.
void NoteUsedRows(const Tensor& ids, const Sink& dtable, UsedRows& used);

/// Writes the indices of each row's largest values, best first. NaN wins, and of equal values the
/// later one.
void RankLargest(const Tensor& x, const Tensor& indices);

}  // namespace singa::ops
