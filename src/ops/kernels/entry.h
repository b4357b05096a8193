#pragma once

#include <cmath>
#include <cstdint>

#include "core/host_device.h"

namespace singa::ops {

/// From this integer on, a float32 may be the rounding of another.
inline constexpr int64_t kExactFloats = int64_t{1} << 24;

/// Which of so many entries an id names, or -1 unless it is a whole number below their count and
/// kExactFloats.
SINGA_HOST_DEVICE inline int64_t EntryOf(float id, int64_t entries) {
  const bool valid = id >= 0 &&
                     id < static_cast<float>(entries < kExactFloats ? entries : kExactFloats) &&
                     id == std::floor(id);
  return valid ? static_cast<int64_t>(id) : -1;
}

}  // namespace singa::ops
