#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <functional>
#include <numeric>
#include <vector>

namespace singa {

/// Sorts by a key of 64 bits. If the keys are spread as hashes are, that takes linear time.
template <typename Item, typename Key = std::identity>
void SortByHash(std::vector<Item>& items, Key key = {}) {
  const int bits = std::clamp(static_cast<int>(std::bit_width(items.size())) - 2, 1, 18);
  const auto bucket = [&](const Item& item) {
    return uint64_t{std::invoke(key, item)} >> (64 - bits);
  };
  std::vector<size_t> starts(size_t{1} << bits);
  for (const Item& item : items) ++starts[bucket(item)];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::vector<Item> sorted(items.size());
  for (const Item& item : items) sorted[--starts[bucket(item)]] = item;
  starts.push_back(items.size());
  for (size_t i = 0; i + 1 < starts.size(); ++i)
    std::ranges::sort(sorted.data() + starts[i], sorted.data() + starts[i + 1], {}, key);
  items = std::move(sorted);
}

}  // namespace singa
