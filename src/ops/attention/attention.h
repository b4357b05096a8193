#pragma once

#include "singa/ops/ops.h"

namespace singa::ops {

/// As singa::Attention, for [batch, positions, 3 * width] that holds each position's query, key and
/// value.
Tensor AttentionOfQkv(const Tensor& qkv, const AttentionOptions& options);

}  // namespace singa::ops
