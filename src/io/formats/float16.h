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

/// Rounds to the nearest, and ties to even. The magnitude must be less than 65520, which would
/// become infinite.
inline uint16_t ToFloat16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t magnitude = bits & 0x7FFFFFFFU;
  const uint32_t normal = (magnitude - ((127U - 15) << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13;
  // The floats above a half are 2^-24 apart, as the subnormals are, so the sum does the rounding.
  const uint32_t subnormal = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) -
                             std::bit_cast<uint32_t>(0.5F);
  const bool small = magnitude < std::bit_cast<uint32_t>(0x1p-14F);
  return static_cast<uint16_t>((bits >> 16 & 0x8000U) | (small ? subnormal : normal));
}

}  // namespace singa::io
