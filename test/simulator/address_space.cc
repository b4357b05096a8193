#include "simulator/address_space.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <iterator>
#include <map>

#include "simulator/api.h"

namespace singa::simulator {
namespace {

constexpr size_t kArenaBytes = size_t{64} << 30;
constexpr size_t kLargePage = size_t{2} << 20;

size_t WholeLargePages(size_t bytes) { return (bytes + kLargePage - 1) / kLargePage * kLargePage; }

std::byte* Map(size_t bytes) {
  void* pages = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) Fail(cudaErrorMemoryAllocation);
  return static_cast<std::byte*>(pages);
}

struct AddressSpace {
  AddressSpace() : arena(Map(kArenaBytes + kLargePage)) {
    arena += -std::bit_cast<uintptr_t>(arena) % kLargePage;
    top = arena;
    // Every host wait changes the protection twice, at a cost that grows with the count of pages.
    madvise(arena, kArenaBytes, MADV_HUGEPAGE);
  }

  std::byte* arena;
  std::byte* top;                     ///< The end of the arena's last range in use.
  std::map<std::byte*, size_t> gaps;  ///< Free ranges below `top`. No two of them touch.
  std::map<std::byte*, size_t> huge;
};

void Protect(int protection) {
  const auto protect = [&](std::byte* begin, size_t bytes) {
    if (mprotect(begin, bytes, protection) == 0) return;
    std::perror("simulated GPU: mprotect");
    std::abort();
  };
  const auto& space = Global<AddressSpace>();
  protect(space.arena, WholeLargePages(space.top - space.arena));
  for (const auto& [begin, bytes] : space.huge) protect(begin, bytes);
}

}  // namespace

std::byte* TakePages(size_t bytes) {
  auto& space = Global<AddressSpace>();
  if (bytes > kHugeBytes) return space.huge.emplace(Map(bytes), bytes).first->first;
  const auto gap =
      std::ranges::find_if(space.gaps, [&](auto free) { return free.second >= bytes; });
  if (gap != space.gaps.end()) {
    const auto [begin, size] = *gap;
    space.gaps.erase(gap);
    if (size > bytes) space.gaps.emplace(begin + bytes, size - bytes);
    return begin;
  }
  if (space.top - space.arena + bytes > kArenaBytes) Fail(cudaErrorMemoryAllocation);
  return std::exchange(space.top, space.top + bytes);
}

void ReturnPages(std::byte* begin, size_t bytes) {
  auto& space = Global<AddressSpace>();
  if (space.huge.erase(begin) != 0) {
    munmap(begin, bytes);
    return;
  }
  if (const auto after = space.gaps.extract(begin + bytes)) bytes += after.mapped();
  if (const auto next = space.gaps.lower_bound(begin); next != space.gaps.begin()) {
    const auto [before, size] = *std::prev(next);
    if (before + size == begin) {
      space.gaps.erase(before);
      begin = before;
      bytes += size;
    }
  }
  if (begin + bytes == space.top) {
    space.top = begin;
  } else {
    space.gaps.emplace(begin, bytes);
  }
}

bool IsDeviceAddress(const void* pointer) {
  const auto within = [&](const std::byte* begin, size_t bytes) {
    return std::bit_cast<uintptr_t>(pointer) - std::bit_cast<uintptr_t>(begin) < bytes;
  };
  const auto& space = Global<AddressSpace>();
  return within(space.arena, kArenaBytes) || std::ranges::any_of(space.huge, [&](auto range) {
           return within(range.first, range.second);
         });
}

OpenPages::OpenPages() { Protect(PROT_READ | PROT_WRITE); }

// NOLINTNEXTLINE(bugprone-exception-escape): only the first use of the address space can throw.
OpenPages::~OpenPages() { Protect(PROT_NONE); }

}  // namespace singa::simulator
