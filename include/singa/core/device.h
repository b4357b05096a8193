#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "singa/core/export.h"
#include "singa/core/mem_pool.h"

namespace singa {

class Backend;

struct DeviceOptions {
  /// "cpu", or "auto" for the best device there is. Empty means the job's `gpu`, else the
  /// environment variable SINGA_DEVICE, else "auto".
  std::string name = {};
  /// The most CPU threads that work on one operation. 0 means one per available core.
  int threads = 0;
  /// Null means a CachingMemPool without a limit.
  std::shared_ptr<DeviceMemPool> pool = {};
  /// Off switch: false keeps singa's own CPU loops to the instructions that every CPU has.
  bool wide_vectors = true;
};

/// Where tensors live and their operations run. Threads may share a device. Tensors keep theirs
/// alive.
class SINGA_API Device {
 public:
  /// Throws InputError if there is no such device.
  static std::shared_ptr<Device> Open(const DeviceOptions& options = {});

  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  virtual ~Device() = default;

  /// As `DeviceOptions::name` spells it.
  virtual std::string name() const = 0;
  /// For people, as in "cpu (2 threads)".
  virtual std::string description() const = 0;
  DeviceMemPool& pool() const { return *pool_; }

  /// Copies from the host, after the work queued so far. `host` is free for reuse on return.
  virtual void Upload(void* memory, const void* host, size_t bytes) = 0;
  /// Copies to the host, after the work queued so far, and waits for the copy.
  virtual void Download(void* host, const void* memory, size_t bytes) = 0;
  /// Waits for the work queued so far.
  virtual void Synchronize() = 0;

  /// The device's kernels. Their interface is private to the library.
  virtual Backend& backend() = 0;

 protected:
  explicit Device(std::shared_ptr<DeviceMemPool> pool) : pool_(std::move(pool)) {}

 private:
  std::shared_ptr<DeviceMemPool> pool_;
};

}  // namespace singa
