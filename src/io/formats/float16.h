#pragma once

#include <bit>
#include <cstdint>

namespace singa::io {

/// IEEE 754's half precision: a sign, 5 bits of exponent and 10 of fraction. It is exact.
inline float FromFloat16(uint16_t bits) {
  const uint32_t exponent = bits >> 10 & 0x1FU;
  const uint32_t fraction = bits & 0x3FFU;
  const uint32_t wide_exponent = exponent == 0x1F ? 0xFF : exponent + 127 - 15;
  const float magnitude = exponent == 0
                              ? static_cast<float>(fraction) * 0x1p-24F
                              : std::bit_cast<float>(wide_exponent << 23 | fraction << 13);
  return (bits & 0x8000U) != 0 ? -magnitude : magnitude;
}

}  // namespace singa::io
