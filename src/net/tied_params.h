#pragma once

#include <algorithm>
#include <span>

#include "singa/net/param.h"

namespace singa {

/// Whether another of a layer's `params` has the same owner. The layer may come to them in any
/// order, so their gradient is zeroed first, and it only adds.
inline bool IsTiedWithin(std::span<Param* const> params, const Param& param) {
  return std::ranges::count(params, &param.owner(),
                            [](const Param* each) { return &each->owner(); }) > 1;
}

}  // namespace singa
