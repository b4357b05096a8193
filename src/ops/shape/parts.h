#pragma once

#include "ops/op.h"

namespace singa::ops {

/// Those of an op that only copies parts of tensors, which it cuts or joins along that axis.
inline OpTraits TraitsOfParts(std::string_view name, size_t axis) {
  return {.name = name,
          .layout = {},
          .mixed_dtype = {},
          .strided = true,
          .mixes_rows = axis == 0,
          .per_position = axis > 1};
}

}  // namespace singa::ops
