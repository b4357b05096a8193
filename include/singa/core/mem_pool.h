#pragma once

#include <cstddef>
#include <limits>
#include <map>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <utility>

#include "singa/core/configurable.h"
#include "singa/core/export.h"

namespace singa {

/// Where a device gets all its memory. Any thread may call a pool, so it must lock for itself.
///
/// Give one of your own to DeviceOptions::pool, or register the class and name it in a job's
/// `memory_pool`. Each device then gets an instance, whose constructor may take the
/// std::shared_ptr<DeviceMemPool> that PlainMemoryOf gives for that device.
class SINGA_API DeviceMemPool : public Configurable {
 public:
  static constexpr Extension kExtends = Extension::kMemoryPool;
  /// Every block starts at a multiple of this many bytes.
  static constexpr size_t kAlignment = 256;

  /// Stores the address of `size` uninitialised bytes in `*ptr`, or throws OutOfMemoryError.
  virtual void Malloc(void** ptr, size_t size) = 0;
  /// Takes back a block from this pool's Malloc. Ignores null.
  virtual void Free(void* ptr) = 0;
  /// The bytes that are still to be had, and the total. (0, 0) if the pool cannot tell.
  virtual std::pair<size_t, size_t> GetMemUsage() { return {0, 0}; }
};

/// `size` rounded up to a multiple of the pools' alignment.
constexpr size_t AlignUp(size_t size) {
  constexpr size_t kMask = DeviceMemPool::kAlignment - 1;
  return (size + kMask) & ~kMask;
}

/// Passes each request to the host's allocator.
class SINGA_API PlainMemPool final : public DeviceMemPool {
 public:
  void Malloc(void** ptr, size_t size) override;
  void Free(void* ptr) override;
  /// The machine's unused and total physical memory.
  std::pair<size_t, size_t> GetMemUsage() override;
};

/// Keeps freed blocks for later requests of about their size, and enforces a limit.
class SINGA_API CachingMemPool final : public DeviceMemPool {
 public:
  static constexpr size_t kNoLimit = std::numeric_limits<size_t>::max();

  struct Stats {
    size_t in_use = 0;    ///< Bytes handed out and not yet freed.
    size_t cached = 0;    ///< Bytes freed and kept.
    size_t peak = 0;      ///< The largest `in_use` so far.
    size_t requests = 0;  ///< Calls of Malloc.
  };

  /// Takes blocks from `upstream`, and never holds more than `limit` bytes of them.
  explicit CachingMemPool(size_t limit = kNoLimit, std::shared_ptr<DeviceMemPool> upstream =
                                                       std::make_shared<PlainMemPool>());
  ~CachingMemPool() override;

  void Malloc(void** ptr, size_t size) override;
  /// Throws Error if `ptr` is not in use.
  void Free(void* ptr) override;
  std::pair<size_t, size_t> GetMemUsage() override;

  /// Returns the cached blocks to the upstream pool.
  void Trim();
  Stats stats() const;

 private:
  void TrimLocked();
  void* TakeFromUpstream(size_t size);

  const size_t limit_;
  const std::shared_ptr<DeviceMemPool> upstream_;

  mutable std::mutex mutex_;  // Guards what follows.
  std::unordered_map<void*, size_t> in_use_;
  std::multimap<size_t, void*> cached_;
  Stats stats_;
};

}  // namespace singa
