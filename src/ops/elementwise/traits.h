#pragma once

#include <string_view>

#include "ops/op.h"

namespace singa::ops {

/// Those of an op that treats each element by itself, and so takes any layout, type and strides.
inline OpTraits ElementwiseTraits(std::string_view name) {
  return {.name = name,
          .layout = {},
          .mixed_dtype = {},
          .strided = true,
          .per_position = true,
          .packs = true};
}

}  // namespace singa::ops
