#pragma once

#include <memory>

#include "ops/op.h"

namespace singa::ops {

/// Makes the op that copies its input to its output, which may have another format, or repeat or
/// sum axes.
std::shared_ptr<Op> MakeCopyOp();

/// Returns `x` repeated along its axes of size 1, and along new leading ones, to reach `shape`.
Tensor Expand(const Tensor& x, const Shape& shape);

}  // namespace singa::ops
