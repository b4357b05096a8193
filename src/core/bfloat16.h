#pragma once

// bfloat16 is the upper half of a float.

#include <bit>
#include <cmath>
#include <cstdint>

#include "core/host_device.h"

namespace singa {

SINGA_HOST_DEVICE inline float FromBFloat16(uint16_t bits) {
  return std::bit_cast<float>(uint32_t{bits} << 16);
}

/// Rounds to the nearest, and ties to even.
SINGA_HOST_DEVICE inline uint16_t ToBFloat16(float value) {
  if (std::isnan(value)) return 0x7FFF;
  const auto bits = std::bit_cast<uint32_t>(value);
  return static_cast<uint16_t>((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16);
}

}  // namespace singa
