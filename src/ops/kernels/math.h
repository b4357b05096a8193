#pragma once

// Transcendental functions without branches or calls, so that loops over them vectorise. Each is
// accurate to a few units of float precision and passes NaN through.

#include <bit>
#include <cmath>
#include <cstdint>
#include <numbers>

#include "core/host_device.h"

namespace singa::ops {

/// c0 + x (c1 + x (c2 + ...))
template <typename... Rest>
SINGA_HOST_DEVICE float Polynomial([[maybe_unused]] float x, float c0, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return c0;
  } else {
    return c0 + x * Polynomial(x, rest...);
  }
}

SINGA_HOST_DEVICE inline float Clamped(float x, float low, float high) {
  x = x < low ? low : x;
  return x > high ? high : x;
}

/// Exactly 0 below about -87.7, and infinite above about 88.4.
SINGA_HOST_DEVICE inline float Exp(float x) {
  x = Clamped(x, -88, 89);
  // x = n ln 2 + r. Adding 1.5 * 2^23 rounds to an integer, and leaves it in the low bits.
  constexpr float kRounder = 0x1.8p23F;
  const float rounded = x * std::numbers::log2e_v<float> + kRounder;
  const float n = rounded - kRounder;
  constexpr float kLn2High = 0x1.63p-1F;  // Short, so that n times it is exact.
  constexpr auto kLn2Low = static_cast<float>(std::numbers::ln2 - kLn2High);
  const float r = (x - n * kLn2High) - n * kLn2Low;
  const auto power = std::bit_cast<float>((std::bit_cast<uint32_t>(rounded) + 127) << 23);
  // A minimax fit of the relative error for |r| <= ln 2 / 2.
  return power * Polynomial(r, 1.0F, 0.999999702F, 0.499991447F, 0.166676402F, 0.0418983921F,
                            0.00829022937F);
}

/// For normal x > 0.
SINGA_HOST_DEVICE inline float Log(float x) {
  // x = 2^n m with m in [sqrt(1/2), sqrt(2)), and ln m = 2 atanh((m - 1) / (m + 1)).
  const auto bits = std::bit_cast<int32_t>(x);
  const int32_t n = (bits - std::bit_cast<int32_t>(std::numbers::sqrt2_v<float> / 2)) >> 23;
  const auto m = std::bit_cast<float>(bits - n * (1 << 23));
  const float s = (m - 1) / (m + 1);
  const float log = static_cast<float>(n) * std::numbers::ln2_v<float> +
                    2 * s * Polynomial(s * s, 1.0F, 1.0F / 3, 1.0F / 5, 1.0F / 7, 1.0F / 9);
  return x < INFINITY ? log : x;
}

/// Exp, which a GPU computes by its own instruction. The error there grows to |x| units of
/// precision, so this is for terms that hardly count unless x is near 0, as in a softmax.
SINGA_HOST_DEVICE inline float QuickExp(float x) {
#ifdef __CUDA_ARCH__
  return __expf(x);
#else
  return Exp(x);
#endif
}

/// 1 / x for x >= 1. A GPU's own instruction is right to two units of precision.
SINGA_HOST_DEVICE inline float QuickReciprocal(float x) {
#ifdef __CUDA_ARCH__
  return __fdividef(1, x);
#else
  return 1 / x;
#endif
}

SINGA_HOST_DEVICE inline float Logistic(float x) { return QuickReciprocal(1 + QuickExp(-x)); }

SINGA_HOST_DEVICE inline float HyperbolicTangent(float x) {
  // A minimax fit of the relative error up to 8. After that it passes 1, as tanh does in floats.
  x = Clamped(x, -10, 10);
  const float z = x * x;
  const float above =
      Polynomial(z, 1.0F, 0.13446793F, 0.00357430964F, 2.19390604e-5F, 1.52923629e-8F);
  const float below =
      Polynomial(z, 1.0F, 0.467801213F, 0.0261747893F, 3.41571256e-4F, 8.54765631e-7F);
  return Clamped(x * above / below, -1, 1);
}

/// The sine of so many whole turns. The argument is a double, so that a large angle keeps its
/// phase.
SINGA_HOST_DEVICE inline float SineOfTurns(double turns) {
  const double part = turns - std::rint(turns);
  const double folded = std::fabs(part) > 0.25 ? std::copysign(0.5, part) - part : part;
  const auto x = static_cast<float>(2 * std::numbers::pi * folded);
  return x * Polynomial(x * x, 1.0F, -1.0F / 6, 1.0F / 120, -1.0F / 5040, 1.0F / 362880,
                        -1.0F / 39916800);
}

/// The standard normal distribution function, by Abramowitz and Stegun's formula 7.1.26.
SINGA_HOST_DEVICE inline float NormalCdf(float x) {
  const float z = std::fabs(x) * (std::numbers::sqrt2_v<float> / 2);
  const float t = QuickReciprocal(1 + 0.3275911F * z);
  const float tail =
      0.5F * t * QuickExp(-z * z) *
      Polynomial(t, 0.254829592F, -0.284496736F, 1.421413741F, -1.453152027F, 1.061405429F);
  return x < 0 ? tail : 1 - tail;
}

}  // namespace singa::ops
