#pragma once

// What lets the host run ahead of an asynchronous device, and spend little on each step.

#include <cstddef>
#include <functional>
#include <memory>
#include <span>

#include "singa/core/tensor.h"

namespace singa::ops {

/// Host memory that a device fills when it gets that far, while the host goes on.
class Readback {
 public:
  static std::unique_ptr<Readback> Make(Device& device, size_t bytes);
  virtual ~Readback() = default;

  /// Queues a copy of a row-major tensor of that size.
  virtual void Start(const Tensor& tensor) = 0;
  /// Waits for that copy and for nothing queued after it. The bytes last until the next Start.
  virtual std::span<const std::byte> Wait() = 0;
};

/// Operations that are queued as one, with the addresses and arguments that they were recorded
/// with. Whatever should differ between replays has to lie in a tensor.
class RecordedWork {
 public:
  /// Calls `work`, and records the operations that it queues instead of running them. Throws Error
  /// if the device cannot record, or if `work` allocates, transfers or waits. Nothing has run then.
  static std::unique_ptr<RecordedWork> Make(Device& device, const std::function<void()>& work);
  virtual ~RecordedWork() = default;

  virtual void Replay() = 0;
};

}  // namespace singa::ops
