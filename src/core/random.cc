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

// A Feistel network permutes the smallest range of 4^n numbers that covers the size. Applying it
// again until the result is in range leaves a permutation of that range. Halves of under three bits
// would mix badly.
RandomPermutation::RandomPermutation(uint64_t key, uint64_t step, int64_t size)
    : size_(size), half_bits_(std::max(3, (static_cast<int>(std::bit_width(size_ - 1)) + 1) / 2)) {
  for (size_t round = 0; round < round_keys_.size(); ++round) {
    const RandomBlock bits = Philox(key, step, round);
    round_keys_[round] = (uint64_t{bits.a} << 32) | bits.b;
  }
}

int64_t RandomPermutation::operator()(int64_t index) const {
  constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
  auto value = static_cast<uint64_t>(index);
  do {
    uint64_t left = value >> half_bits_;
    uint64_t right = value - (left << half_bits_);
    for (const uint64_t round_key : round_keys_) {
      const uint64_t sharding = (right + round_key) * kGoldenRatio;
      left ^= ((sharding ^ (sharding >> 32)) * kGoldenRatio) >> (64 - half_bits_);
      std::swap(left, right);
    }
    value = (left << half_bits_) | right;
  } while (value >= size_);
  return static_cast<int64_t>(value);
}

}  // namespace singa
