#include "data/text/overlap.h"

#include <algorithm>
#include <set>

#include "singa/job.pb.h"

namespace singa::data {
namespace {

constexpr size_t kPassageTokens = 32;
constexpr size_t kMostWitnesses = 128;

/// Calls `visit` with a rolling hash of each run of kPassageTokens tokens.
template <typename Visit>
void ForEachPassage(std::span<const int32_t> tokens, const Visit& visit) {
  constexpr uint64_t kBase = 0x9E3779B97F4A7C15;
  uint64_t oldest_factor = 1;
  for (size_t i = 0; i < kPassageTokens; ++i) oldest_factor *= kBase;
  uint64_t hash = 0;
  for (size_t i = 0; i < tokens.size(); ++i) {
    hash = hash * kBase + tokens[i] + 1;
    if (i >= kPassageTokens) hash -= oldest_factor * (tokens[i - kPassageTokens] + uint64_t{1});
    if (i + 1 >= kPassageTokens) visit(hash * kBase);
  }
}

}  // namespace

void AddWitnesses(std::span<const int32_t> trained, std::span<const int32_t> held_out,
                  ValidationSplitProto& split) {
  // The lowest hashes are a sample that does not depend on where the passages are.
  std::set<uint64_t> lowest(split.witness_key().begin(), split.witness_key().end());
  const std::set<uint64_t> inherited = lowest;
  uint64_t bound = UINT64_MAX;
  ForEachPassage(trained, [&](uint64_t hash) {
    if (hash >= bound) return;
    lowest.insert(hash);
    if (lowest.size() > kMostWitnesses) bound = lowest.extract(*lowest.rbegin()).value();
  });
  ForEachPassage(held_out, [&](uint64_t hash) {
    if (hash < bound && !inherited.contains(hash)) lowest.erase(hash);
  });
  split.mutable_witness_key()->Assign(lowest.begin(), lowest.end());
}

bool IsWitnessed(std::span<const int32_t> held_out, const ValidationSplitProto& split) {
  const std::set<uint64_t> witnesses(split.witness_key().begin(), split.witness_key().end());
  if (witnesses.empty()) return false;
  std::set<uint64_t> sample;
  ForEachPassage(held_out, [&, bound = *witnesses.rbegin()](uint64_t hash) {
    if (hash <= bound) sample.insert(hash);
  });
  const size_t seen =
      std::ranges::count_if(sample, [&](uint64_t hash) { return witnesses.contains(hash); });
  return seen >= 2 && 10 * seen > sample.size();
}

}  // namespace singa::data
