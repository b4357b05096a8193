#include "backend/cpu/philox.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include <array>
#include <cstring>

#include "core/random.h"

namespace singa::cpu {
namespace {

#ifdef __x86_64__
// NOLINTBEGIN(portability-simd-intrinsics): no compiler finds the product of 32 by 32 bits.

/// Each word is in the low half of a lane. The high halves hold whatever the products leave there.
using Lanes = uint64_t __attribute__((vector_size(32)));

/// The rounds of Philox in core/random.h, on 16 blocks at a time.
SINGA_KERNEL_FOR("avx2")
void DrawBlocksInLanes(uint64_t key, uint64_t step, int64_t first, int64_t count, uint32_t* words) {
  constexpr int64_t kChains = 4;  // They hide the latency of one another's products.
  struct Chain {
    Lanes a, b, c, d;
  };
  const __m256i first_factor = _mm256_set1_epi64x(0xD2511F53);
  const __m256i second_factor = _mm256_set1_epi64x(0xCD9E8D57);
  for (int64_t done = 0; done < count; done += 4 * kChains) {
    std::array<Chain, kChains> chains{};
    for (int64_t i = 0; i < kChains; ++i) {
      // In this order, interleaving the lanes puts the blocks in theirs.
      const Lanes blocks = Lanes{0, 2, 1, 3} + static_cast<uint64_t>(first + done + 4 * i);
      chains[i] = {blocks, blocks >> 32, Lanes{} + step, Lanes{} + (step >> 32)};
    }
    Lanes key_low = Lanes{} + key;
    Lanes key_high = Lanes{} + (key >> 32);
    for (int round = 0; round < 10; ++round) {
#pragma GCC unroll 4
      for (Chain& x : chains) {
        const auto p =
            reinterpret_cast<Lanes>(_mm256_mul_epu32(reinterpret_cast<__m256i>(x.a), first_factor));
        const auto q = reinterpret_cast<Lanes>(
            _mm256_mul_epu32(reinterpret_cast<__m256i>(x.c), second_factor));
        x = {(q >> 32) ^ x.b ^ key_low, q, (p >> 32) ^ x.d ^ key_high, p};
      }
      key_low += 0x9E3779B9;
      key_high += 0xBB67AE85;
    }
    for (const Chain& x : chains) {
      const auto ab = reinterpret_cast<__m256i>((x.a & UINT32_MAX) | (x.b << 32));
      const auto cd = reinterpret_cast<__m256i>((x.c & UINT32_MAX) | (x.d << 32));
      _mm256_storeu_si256(reinterpret_cast<__m256i*>(words), _mm256_unpacklo_epi64(ab, cd));
      _mm256_storeu_si256(reinterpret_cast<__m256i*>(words + 8), _mm256_unpackhi_epi64(ab, cd));
      words += 16;
    }
  }
}

// NOLINTEND(portability-simd-intrinsics)
#endif

}  // namespace

void DrawBlocks([[maybe_unused]] InstructionSet set, uint64_t key, uint64_t step, int64_t first,
                int64_t count, uint32_t* words) {
#ifdef __x86_64__
  if (set != InstructionSet::kBaseline && count > 2) {
    DrawBlocksInLanes(key, step, first, count, words);
    return;
  }
#endif
  for (int64_t i = 0; i < count; ++i) {
    const RandomBlock block = Philox(key, step, first + i);
    std::memcpy(words + 4 * i, &block, sizeof(block));
  }
}

}  // namespace singa::cpu
