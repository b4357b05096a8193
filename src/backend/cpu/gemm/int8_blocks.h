#pragma once

// A line of a factor is rounded to 8 bits in blocks of 64 terms, each with a scale of its own.
// Language models have a few features that are a thousand times the others, and would leave those
// no bits. So a block is first rotated by a Hadamard matrix, which spreads every term over all of
// them. Both factors get the same rotation, so their product is unchanged.

#include <algorithm>
#include <array>
#include <functional>

#include "backend/cpu/vector.h"
#include "ops/kernels/matmul.h"

namespace singa::cpu {

inline constexpr int64_t kBlockTerms = ops::Factor::kInt8Terms;
/// A word holds four terms, and an instruction multiplies those of each lane.
inline constexpr int64_t kBlockWords = kBlockTerms / 4;

struct Int8Block {
  std::array<int32_t, kBlockWords> words;
  float scale;  ///< Not finite if a term was not.
  int32_t sum;  ///< Of the rounded terms.
};

/// Terms with one sign would pile up in the first of the rotated ones, so some are negated first.
/// These are the first bits of the golden ratio's fraction.
inline constexpr std::array<float, kBlockTerms> kBlockSigns = [] {
  std::array<float, kBlockTerms> signs{};
  for (int i = 0; i < kBlockTerms; ++i) signs[i] = (0x9E3779B97F4A7C15 >> i & 1) != 0 ? -1 : 1;
  return signs;
}();

/// Replaces the terms whose numbers differ in one bit by their sum and difference, for each bit.
/// That makes the block sqrt(kBlockTerms) times as long.
template <int kDistance = 1, typename V, size_t kVectors>
void Rotate(std::array<V, kVectors>& x) {
  if constexpr (kDistance < kLanesOf<V>) {
    const V sign = Generate<V>([](int lane) { return (lane & kDistance) != 0 ? -1.0F : 1.0F; });
#pragma GCC unroll 8
    for (V& each : x) each = Exchanged<kDistance>(each) + sign * each;
  } else {
    constexpr size_t kApart = kDistance / kLanesOf<V>;
#pragma GCC unroll 8
    for (size_t i = 0; i < kVectors; ++i) {
      if ((i & kApart) != 0) continue;
      const V difference = x[i] - x[i + kApart];
      x[i] += x[i + kApart];
      x[i + kApart] = difference;
    }
  }
  if constexpr (2 * kDistance < kBlockTerms) Rotate<2 * kDistance>(x);
}

/// The order of the terms in the result depends on V. Their values do not.
template <typename V, typename Element>
Int8Block Quantize(const Element* terms) {
  using Words = WordsOf<V>;
  std::array<V, kBlockTerms / kLanesOf<V>> x;
#pragma GCC unroll 8
  for (size_t i = 0; i < x.size(); ++i)
    x[i] = LoadAsFloats<V>(terms + i * kLanesOf<V>) * Load<V>(&kBlockSigns[i * kLanesOf<V>]);
  Rotate(x);
  // As integers, magnitudes keep their order, and a NaN is above them all.
  const auto larger = [](const Words& a, const Words& b) { return a > b ? a : b; };
  Words most{};
#pragma GCC unroll 8
  for (const V& each : x) most = larger(most, std::bit_cast<Words>(each) & 0x7FFFFFFF);
  const V top = std::bit_cast<V>(Fold(most, larger));
  const V factor = 127 / top;

  Int8Block block;
  Words sum{};
#pragma GCC unroll 2
  for (size_t first = 0; first < x.size(); first += 4) {
    Words words{};
#pragma GCC unroll 4
    for (int byte = 0; byte < 4; ++byte) {
      // Adding 1.5 * 2^23 rounds to an integer, and leaves it in the low bits.
      const Words rounded = std::bit_cast<Words>(x[first + byte] * factor + 0x1.8p23F) << 24 >> 24;
      sum += rounded;
      words |= (rounded & 0xFF) << 8 * byte;
    }
    std::memcpy(&block.words[first / 4 * kLanesOf<V>], &words, sizeof(words));
  }
  block.scale = top[0] * (1.0F / (127 * 8));
  block.sum = Fold(sum, std::plus())[0];
  return block;
}

/// The same for the first `count` terms, or for all if there are more. The others are zero.
template <typename V, typename Element>
Int8Block Quantize(const Element* terms, int64_t count) {
  if (count >= kBlockTerms) return Quantize<V>(terms);
  std::array<Element, kBlockTerms> padded{};
  std::copy_n(terms, count, padded.begin());
  return Quantize<V>(padded.data());
}

}  // namespace singa::cpu
