#include "core/random.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <set>
#include <span>
#include <vector>

#include "backend/cpu/philox.h"

namespace singa {
namespace {

std::vector<int64_t> Permutation(uint64_t key, uint64_t step, int64_t size) {
  std::vector<int64_t> order(size);
  for (int64_t i = 0; i < size; ++i) order[i] = RandomPermutation(key, step, size)(i);
  return order;
}

TEST(RandomTest, PhiloxGivesThePublishedAnswers) {
  using Words = std::array<uint32_t, 4>;
  const auto words = [](RandomBlock x) { return Words{x.a, x.b, x.c, x.d}; };
  EXPECT_EQ(words(Philox(0, 0, 0)), (Words{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}));
  EXPECT_EQ(words(Philox(UINT64_MAX, UINT64_MAX, UINT64_MAX)),
            (Words{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}));
  EXPECT_EQ(words(Philox(0x299f31d0a4093822, 0x0370734413198a2e, 0x85a308d3243f6a88)),
            (Words{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}));
}

TEST(RandomTest, TheCpusVectorsDrawTheSameBlocks) {
  constexpr int64_t kBlocks = 37;
  constexpr int64_t kFirst = (int64_t{1} << 32) - 5;  // The counter carries among them.
  std::vector<uint32_t> words(4 * (kBlocks + cpu::kSpareBlocks));
  cpu::DrawBlocks(cpu::BestInstructionSet(), 0x123456789abcdef, 7, kFirst, kBlocks, words.data());
  for (int64_t i = 0; i < kBlocks; ++i) {
    const RandomBlock block = Philox(0x123456789abcdef, 7, kFirst + i);
    EXPECT_TRUE(std::ranges::equal(std::span(words).subspan(4 * i, 4),
                                   std::array{block.a, block.b, block.c, block.d}))
        << i;
  }
}

TEST(RandomTest, EachPartOfAKeyMatters) {
  const std::set<uint64_t> keys = {RandomKey(0, "a", "b"), RandomKey(1, "a", "b"),
                                   RandomKey(0, "b", "a"), RandomKey(0, "ab"),
                                   RandomKey(0, "a", "c")};
  EXPECT_EQ(keys.size(), 5U);
}

TEST(RandomTest, DrawsFollowTheirDistributions) {
  constexpr int kCount = 20000;
  std::vector<double> uniform(kCount);
  std::vector<double> normal(kCount);  // Through its distribution function, so uniform too.
  for (int i = 0; i < kCount; ++i) {
    uniform[i] = RandomUniform(1, i);
    normal[i] = std::erfc(-RandomNormal(2, i) * std::sqrt(0.5)) / 2;
  }
  for (std::vector<double>* draws : {&uniform, &normal}) {
    std::ranges::sort(*draws);
    double distance = 0;
    for (int i = 0; i < kCount; ++i) {
      distance = std::max(distance, std::fabs((*draws)[i] - (i + 0.5) / kCount));
    }
    EXPECT_LT(distance, 1.95 / std::sqrt(kCount));  // Kolmogorov and Smirnov's 0.1% level.
  }
}

TEST(RandomTest, APermutationHasEveryIndexOnce) {
  for (const int64_t size : {1, 2, 3, 63, 64, 65, 1000, 4097}) {
    std::vector<int64_t> order = Permutation(5, 0, size);
    std::ranges::sort(order);
    std::vector<int64_t> indices(size);
    std::iota(indices.begin(), indices.end(), 0);
    EXPECT_EQ(order, indices);
  }
  EXPECT_NE(Permutation(5, 0, 50), Permutation(5, 1, 50));
  EXPECT_NE(Permutation(5, 0, 50), Permutation(6, 0, 50));
}

TEST(RandomTest, APermutationSendsEachIndexEverywhereAlike) {
  constexpr int kSize = 10;
  constexpr int kEach = 300;
  std::vector<double> counts(kSize * kSize);
  for (int step = 0; step < kSize * kEach; ++step) {
    for (int i = 0; i < kSize; ++i) ++counts[i * kSize + RandomPermutation(7, step, kSize)(i)];
  }
  double chi_squared = 0;
  for (const double count : counts) chi_squared += (count - kEach) * (count - kEach) / kEach;
  // Rows and columns have fixed sums, which leaves 81 degrees of freedom, scaled by 10 / 9. This is
  // their 0.1% level.
  EXPECT_LT(chi_squared, 126.1 * 10 / 9);
}

}  // namespace
}  // namespace singa
