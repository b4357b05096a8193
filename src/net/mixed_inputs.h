#pragma once

#include <cstddef>

#include "singa/core/tensor.h"

namespace singa {

/// A built-in layer whose inputs need not have the element type of its outputs also derives from
/// this. Labels and lengths, for example, must never be rounded to bfloat16.
class MixedInputs {
 public:
  virtual ~MixedInputs() = default;

  /// The type in which the layer takes an input whose source puts out `offered`.
  virtual DType InputType(size_t input, DType offered) const = 0;
};

}  // namespace singa
