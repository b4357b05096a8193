#include "graph/arena.h"

#include <algorithm>
#include <vector>

#include "singa/core/mem_pool.h"

namespace singa::graph {

namespace {

bool IsNeededDuring(const Allocation& allocation, const Lifetime& time) {
  const auto meets = [&](const Lifetime& own) {
    return own.first <= time.last && time.first <= own.last;
  };
  return meets(allocation.life) || (allocation.second_life && meets(*allocation.second_life));
}

bool Clash(const Allocation& a, const Allocation& b) {
  return IsNeededDuring(a, b.life) || (b.second_life && IsNeededDuring(a, *b.second_life));
}

}  // namespace

size_t PackArena(std::span<Allocation> allocations) {
  // Largest first, each into the lowest gap that is free for its whole life.
  std::vector<Allocation*> by_size;
  for (Allocation& allocation : allocations) by_size.push_back(&allocation);
  std::ranges::sort(by_size, [](const Allocation* a, const Allocation* b) {
    return a->bytes != b->bytes ? a->bytes > b->bytes : a < b;
  });

  std::vector<const Allocation*> placed;  // By offset.
  size_t size = 0;
  for (Allocation* next : by_size) {
    next->offset = 0;
    for (const Allocation* other : placed) {
      if (!Clash(*next, *other)) continue;
      if (next->offset + next->bytes <= other->offset) break;
      next->offset = std::max(next->offset, AlignUp(other->offset + other->bytes));
    }
    placed.insert(std::ranges::upper_bound(placed, next->offset, {}, &Allocation::offset), next);
    size = std::max(size, AlignUp(next->offset + next->bytes));
  }
  return size;
}

}  // namespace singa::graph
