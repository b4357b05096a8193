#pragma once

// The gradient of each operation that can be dispatched.

#include "ops/eager/dispatch.h"

namespace singa::ops {

/// What the gradient of one operand is computed from, besides that of the result.
struct Needs {
  bool passes = false;  ///< Whether that operand has a gradient at all.
  bool a = false, b = false, y = false;
};

/// `operand` is 0 for a, and 1 for b.
Needs NeedsOf(const Op& op, int operand);

struct Derivation {
  const Tensor &a, &b, &y;  ///< Those that are not needed may be undefined.
  Tensor dy;
  Sink da, db;  ///< They add, and are empty unless the gradient passes and is wanted.
};

void Derive(const Op& op, const Derivation& at);

}  // namespace singa::ops
