#include "core/random.h"

#include <xxhash.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

namespace singa {
namespace {

double ToUnitInterval(uint32_t high, uint32_t low) {
  const uint64_t bits = ((uint64_t{high} << 32) | low) >> 12;
  return (static_cast<double>(bits) + 0.5) * 0x1p-52;
}

}  // namespace

uint64_t RandomKey(uint64_t seed, std::string_view purpose, std::string_view name) {
  return XXH64(name.data(), name.size(), XXH64(purpose.data(), purpose.size(), seed));
}

double RandomUniform(uint64_t key, uint64_t position) {
  const RandomBlock bits = Philox(key, 0, position);
  return ToUnitInterval(bits.a, bits.b);
}

double RandomNormal(uint64_t key, uint64_t position) {
  const RandomBlock bits = Philox(key, 0, position);  // Box-Muller
  return std::sqrt(-2 * std::log(ToUnitInterval(bits.a, bits.b))) *
         std::cos(2 * std::numbers::pi * ToUnitInterval(bits.c, bits.d));
}

int64_t RandomPermutation(uint64_t key, uint64_t step, int64_t size, int64_t index) {
  // A Feistel network permutes the smallest range of 4^n numbers that covers `size`. Applying it
  // again until the result is in range leaves a permutation of that range. Halves of under three
  // bits would mix badly.
  constexpr uint64_t kRounds = 6;
  const auto limit = static_cast<uint64_t>(size);
  const int half = std::max(3, (static_cast<int>(std::bit_width(limit - 1)) + 1) / 2);
  const uint64_t mask = (uint64_t{1} << half) - 1;
  auto value = static_cast<uint64_t>(index);
  do {
    uint64_t left = value >> half;
    uint64_t right = value & mask;
    for (uint64_t round = 0; round < kRounds; ++round) {
      left ^= Philox(key, step, right * kRounds + round).a & mask;
      std::swap(left, right);
    }
    value = (left << half) | right;
  } while (value >= limit);
  return static_cast<int64_t>(value);
}

}  // namespace singa
