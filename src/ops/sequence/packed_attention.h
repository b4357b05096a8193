#pragma once

#include "ops/kernels/attention.h"
#include "ops/runtime/packing.h"

namespace singa::ops {

/// Adds the keys and values of `x` to one row [1, capacity, 2 * width] of a cache, after the
/// `position` that it holds. Returns the queries with all that it then holds.
Attention::Operands ExtendCache(const Tensor& cache, int64_t position,
                                const Attention::Operands& x);

/// Attention on packed tokens, in which no row sees another. Only causal
/// attention may have a cache or a shared prefix.
struct PackedAttention {
  Attention kernel;
  const Packing& packing;
  Tensor cache;  ///< [rows, capacity, 2 * width], or undefined.
  /// Without a cache: [2, length, 2 * width], for joining a row to the shared prefix.
  Tensor joined;
  Tensor scratch;  ///< The kernel's, for one row.
  /// The scratch of BatchedSegments, or undefined to take a segment at a time. Not with a cache.
  Tensor batches = {};

  void Forward(const Attention::Operands& x, const Tensor& y) const;
  /// Overwrites `dx`.
  void Backward(const Attention::Operands& x, const Tensor& dy,
                const Attention::Operands& dx) const;
};

}  // namespace singa::ops
