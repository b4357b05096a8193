#include "singa/core/mem_pool.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "core/check.h"
#include "core/system/peak_memory.h"
#include "core/system/resource_limits.h"
#include "core/text.h"

namespace singa {
namespace {

/// The size of the block that serves a request. Absurd sizes must not wrap around to small ones.
size_t BlockSize(size_t size) {
  return AlignUp(std::clamp<size_t>(size, 1, std::numeric_limits<size_t>::max() / 2));
}

/// They save page faults at the start, and later the misses of a kernel that walks down columns.
/// Where the system has none to give, nothing changes.
void AskForHugePages(void* block, size_t size) {
  constexpr size_t kHugePage = size_t{2} << 20;
  if (std::align(kHugePage, kHugePage, block, size) != nullptr)
    madvise(block, size / kHugePage * kHugePage, MADV_HUGEPAGE);
}

}  // namespace

void PlainMemPool::Malloc(void** ptr, size_t size) {
  // The kernel may promise more than the machine has, and kill the process when it is touched.
  *ptr = size <= PhysicalMemoryBytes() ? std::aligned_alloc(kAlignment, BlockSize(size)) : nullptr;
  if (*ptr == nullptr) {
    if (const std::optional<size_t> limit = AddressSpaceLimit()) {
      Fail<OutOfMemoryError>("out of memory: {} requested, and ulimit -v allows {} in all",
                             FormatBytes(size), FormatBytes(*limit));
    }
    const auto [free, total] = GetMemUsage();
    Fail<OutOfMemoryError>("out of memory: {} requested, and the machine has {} unused of {}",
                           FormatBytes(size), FormatBytes(free), FormatBytes(total));
  }
  AskForHugePages(*ptr, size);
}

void PlainMemPool::Free(void* ptr) { std::free(ptr); }

std::pair<size_t, size_t> PlainMemPool::GetMemUsage() {
  const size_t free = static_cast<size_t>(sysconf(_SC_PAGESIZE)) * sysconf(_SC_AVPHYS_PAGES);
  const size_t total = UsableMemoryBytes();
  if (total == PhysicalMemoryBytes()) return {free, total};
  return {std::min(free, total - std::min(total, OwnRssBytes())), total};
}

CachingMemPool::CachingMemPool(size_t limit, std::shared_ptr<DeviceMemPool> upstream)
    : limit_(limit), upstream_(std::move(upstream)) {
  Require(upstream_ != nullptr, "a caching pool needs an upstream pool");
}

CachingMemPool::~CachingMemPool() { TrimLocked(); }

void CachingMemPool::Malloc(void** ptr, size_t size) {
  const std::scoped_lock lock(mutex_);
  ++stats_.requests;
  size = BlockSize(size);
  // A cached block serves if it wastes at most an eighth.
  const auto fit = cached_.lower_bound(size);
  if (fit != cached_.end() && fit->first <= size + size / 8) {
    std::tie(size, *ptr) = *fit;
    cached_.erase(fit);
    stats_.cached -= size;
  } else {
    *ptr = TakeFromUpstream(size);
  }
  in_use_.emplace(*ptr, size);
  stats_.in_use += size;
  stats_.peak = std::max(stats_.peak, stats_.in_use);
}

void* CachingMemPool::TakeFromUpstream(size_t size) {
  if (size > limit_ - stats_.in_use) {
    Fail<OutOfMemoryError>("out of memory: {} requested, with {} in use and a limit of {}",
                           FormatBytes(size), FormatBytes(stats_.in_use), FormatBytes(limit_));
  }
  if (size > limit_ - stats_.in_use - stats_.cached) TrimLocked();
  void* block = nullptr;
  try {
    upstream_->Malloc(&block, size);
  } catch (const OutOfMemoryError&) {
    if (cached_.empty()) throw;
    TrimLocked();
    upstream_->Malloc(&block, size);
  }
  return block;
}

void CachingMemPool::Free(void* ptr) {
  if (ptr == nullptr) return;
  const std::scoped_lock lock(mutex_);
  const auto block = in_use_.find(ptr);
  Require<Error>(block != in_use_.end(), "Free of a block that this pool has not handed out");
  stats_.in_use -= block->second;
  try {
    cached_.emplace(block->second, ptr);
    stats_.cached += block->second;
  } catch (const std::bad_alloc&) {
    upstream_->Free(ptr);  // Destructors call this, so it must not throw for want of memory.
  }
  in_use_.erase(block);
}

std::pair<size_t, size_t> CachingMemPool::GetMemUsage() {
  const std::scoped_lock lock(mutex_);
  if (limit_ != kNoLimit) return {limit_ - stats_.in_use, limit_};
  const auto [free, total] = upstream_->GetMemUsage();
  return {std::min(total, free + stats_.cached), total};
}

void CachingMemPool::Trim() {
  const std::scoped_lock lock(mutex_);
  TrimLocked();
}

void CachingMemPool::TrimLocked() {
  for (const auto& [size, block] : cached_) upstream_->Free(block);
  cached_.clear();
  stats_.cached = 0;
}

CachingMemPool::Stats CachingMemPool::stats() const {
  const std::scoped_lock lock(mutex_);
  return stats_;
}

}  // namespace singa
