#pragma once

// Counter-based random numbers. A number is a pure function of a key, a step and a position, so
// it does not depend on which thread, worker or device asks for it, or on what was drawn before.

#include <array>
#include <cstdint>
#include <string_view>

#include "core/host_device.h"

namespace singa {

/// The key of the numbers that `name` draws for `purpose` in a run with this seed.
uint64_t RandomKey(uint64_t seed, std::string_view purpose, std::string_view name = {});

struct RandomBlock {
  uint32_t a, b, c, d;
};

/// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011) of the counter (block, step).
SINGA_HOST_DEVICE inline RandomBlock Philox(uint64_t key, uint64_t step, uint64_t block) {
  RandomBlock x{static_cast<uint32_t>(block), static_cast<uint32_t>(block >> 32),
                static_cast<uint32_t>(step), static_cast<uint32_t>(step >> 32)};
  auto key_low = static_cast<uint32_t>(key);
  auto key_high = static_cast<uint32_t>(key >> 32);
  for (int round = 0; round < 10; ++round) {
    const uint64_t p = uint64_t{0xD2511F53} * x.a;
    const uint64_t q = uint64_t{0xCD9E8D57} * x.c;
    x = {static_cast<uint32_t>(q >> 32) ^ x.b ^ key_low, static_cast<uint32_t>(q),
         static_cast<uint32_t>(p >> 32) ^ x.d ^ key_high, static_cast<uint32_t>(p)};
    key_low += 0x9E3779B9;
    key_high += 0xBB67AE85;
  }
  return x;
}

/// Uniform in (0, 1).
double RandomUniform(uint64_t key, uint64_t position);

/// Normal with mean 0 and variance 1.
double RandomNormal(uint64_t key, uint64_t position);

/// The `step`-th random permutation of [0, size). It takes constant memory.
class RandomPermutation {
 public:
  RandomPermutation(uint64_t key, uint64_t step, int64_t size);

  /// Where `index` goes.
  int64_t operator()(int64_t index) const;

 private:
  uint64_t size_;
  int half_bits_;
  std::array<uint64_t, 6> round_keys_{};
};

}  // namespace singa
