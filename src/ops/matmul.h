#pragma once

#include "singa/core/tensor.h"

namespace singa::ops {

/// What is done to a product while it is still in the cache.
struct MatMulEpilogue {
  Tensor bias;  ///< [n], added to each row. Optional.
  bool relu = false;
};

/// c = a b for a [m, k], b [k, n] and a row-major c [m, n]. Each factor is contiguous along one of
/// its axes, so a Transpose costs nothing. Does nothing if the sink is empty.
///
/// On a GPU both factors may be bfloat16, and c then of either type. A bias has the type of c.
void MatMul(const Tensor& a, const Tensor& b, const Sink& c, const MatMulEpilogue& epilogue = {});

/// The same for each matrix of float32 [outer, inner, m, k] and [outer, inner, k, n]. The first two
/// axes may have any strides, and the rows of c any distance.
void BatchedMatMul(const Tensor& a, const Tensor& b, const Sink& c);

/// The shape of a b. Throws InputError if they do not fit.
Shape MatMulShape(const Shape& a, const Shape& b);

}  // namespace singa::ops
