#include "core/dry_run_pool.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>

#include "core/check.h"
#include "core/tensor_access.h"
#include "core/text.h"

namespace singa {
namespace {

constexpr size_t kLargeBytes = size_t{1} << 20;

}  // namespace

bool DryRunPool::Spares(const Tensor& tensor) {
  return tensor.defined() && Of(*tensor.device()) != nullptr &&
         TensorAccess::Whole(tensor).bytes() >= kLargeBytes;
}

void DryRunPool::Malloc(void** ptr, size_t size) {
  const size_t bytes = AlignUp(std::clamp<size_t>(size, 1, SIZE_MAX / 2));
  *ptr = bytes < kLargeBytes ? std::aligned_alloc(kAlignment, bytes)
                             : mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  Require<OutOfMemoryError>(
      *ptr != nullptr && *ptr != MAP_FAILED,
      "out of memory: {} requested, for which the process has no address space", FormatBytes(size));
  const std::scoped_lock lock(mutex_);
  blocks_.emplace(*ptr, bytes);
}

void DryRunPool::Free(void* ptr) {
  const std::scoped_lock lock(mutex_);
  const auto block = blocks_.extract(ptr);
  if (block.empty()) return;
  if (block.mapped() < kLargeBytes) {
    std::free(ptr);
  } else {
    munmap(ptr, block.mapped());
  }
}

size_t DryRunPool::in_use() const {
  const std::scoped_lock lock(mutex_);
  size_t total = 0;
  for (const auto& [block, bytes] : blocks_) total += bytes;
  return total;
}

}  // namespace singa
