#pragma once

#include "ops/rows/sequence_pooling.h"

namespace singa::ops {

/// From [batch, positions, features] to [batch, features], without the first `skip` positions.
/// `padding` is undefined, or as in AttentionOptions.
Tensor PoolSequences(const Tensor& x, const Tensor& padding, SequencePooling method, int64_t skip);

}  // namespace singa::ops
