#pragma once

#include <memory>

#include "ops/op.h"

namespace singa::ops {

/// Returns an op that makes float32 of dense bfloat16 or int64, in the same layout.
std::shared_ptr<Op> MakeWidenOp();

}  // namespace singa::ops
