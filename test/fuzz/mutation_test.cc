// The quick version of scripts/fuzz.sh: the same targets, on the same few mutations every time.

#include <gtest/gtest.h>

#include <array>

#include "core/random.h"
#include "fuzz/targets.h"

namespace singa::test {
namespace {

constexpr uint64_t kMutations = 300;

std::string Mutated(std::string bytes, const RandomBlock& random) {
  constexpr std::array<std::string_view, 8> kOddities = {
      "\xFF\xFF\xFF\xFF", "\xFF\xFF\xFF\x7F", "-1", "99999999999999999999", "1e39", "\"", "[", "0"};
  if (bytes.empty()) return bytes;
  const size_t at = random.a % bytes.size();
  const size_t length = 1 + random.b % 16;
  const std::string_view oddity = kOddities.at(random.c % kOddities.size());
  switch (random.d % 7) {
    case 0:
      return bytes.erase(at);
    case 1:
      return bytes.erase(at, length);
    case 2:
      return bytes.insert(at, bytes.substr(random.c % bytes.size(), length));
    case 3:
      return bytes.insert(at, oddity);
    case 4:
      return bytes.replace(at, oddity.size(), oddity);
    case 5:
      return bytes.replace(at, 1, 1, '\0');
    default:
      return bytes.replace(at, 1, 1, static_cast<char>(bytes[at] ^ (1 << random.c % 8)));
  }
}

class Mutation : public testing::TestWithParam<FuzzTarget> {
  ScratchFolder folder_;
};

INSTANTIATE_TEST_SUITE_P(Of, Mutation,
                         testing::ValuesIn(FuzzTargets().begin(), FuzzTargets().end()),
                         [](const auto& test) { return test.param.name; });

TEST_P(Mutation, IsReadOrRefused) {
  const FuzzTarget& target = GetParam();
  const Strings seeds = target.seeds();
  for (const std::string& seed : seeds) ASSERT_NO_THROW(target.parse(seed));
  const uint64_t key = RandomKey(0, target.name);
  for (uint64_t trial = 0; trial < kMutations; ++trial) {
    std::string input = seeds[trial % seeds.size()];
    for (uint64_t i = 0; i <= trial / seeds.size() % 3; ++i)
      input = Mutated(input, Philox(key, trial, i));
    ASSERT_NO_THROW(target.Accepts(input)) << testing::PrintToString(input);
  }
}

}  // namespace
}  // namespace singa::test
