#include "comm/collective.h"

namespace singa::comm {

/// Between two members, both ways send as much.
bool Collective::TakesOneRound(double bytes, int members) {
  constexpr double kLatencyBound = 64 << 10;
  return members == 2 || bytes * members <= kLatencyBound;
}

double Collective::BytesToSum(double bytes, int members) {
  return bytes * (members - 1) * (TakesOneRound(bytes, members) ? 1 : 2.0 / members);
}

std::vector<std::string> Collective::Share(std::string_view own, std::optional<int> only_to) {
  std::vector<uint64_t> sizes(size());
  sizes[rank()] = own.size();
  AllGather(std::as_writable_bytes(std::span(sizes)));
  std::vector<std::string> all(size());
  for (int i = 0; i < size() && only_to.value_or(rank()) == rank(); ++i) all[i].resize(sizes[i]);
  Gather(own, sizes, only_to, all);
  return all;
}

}  // namespace singa::comm
