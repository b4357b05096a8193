#pragma once

// Sums over the workers of a group. All of them make the same calls in the same order, on row-major
// tensors of one size and type: float32, float64 or bfloat16. All get the same bits.

#include <memory>
#include <string>

#include "singa/core/tensor.h"

namespace singa::ops {

/// One worker's end. For one thread, unless a call says otherwise.
class Reducer {
 public:
  virtual ~Reducer() = default;

  /// Replaces the tensor by the group's sum, in order with the other work of its device.
  virtual void Sum(const Tensor& tensor) = 0;
};

/// One that only queues work on its device, and so can be recorded.
class DeviceReducer : public Reducer {
 public:
  /// Sum, after the work that is queued and beside what follows, which must leave the tensor alone.
  /// A later Sum does not wait for it either.
  virtual void StartSum(const Tensor& tensor) = 0;
  /// Work that is queued from now on comes after all the sums that were started.
  virtual void FinishSums() = 0;

  /// Throws PeerError if the connection has failed. Any thread may call it, and it does not wait.
  virtual void Check() = 0;
  /// Gives up the sums that are queued, so that waits for the device end. Later sums throw
  /// PeerError. Any thread may call it, more than once.
  virtual void Abort() noexcept = 0;
};

/// How the devices of a back end reach each other without the host.
class Interconnect {
 public:
  /// Null if the device has none. It lives as long as the device.
  static Interconnect* Of(Device& device);
  virtual ~Interconnect() = default;

  /// Tells this device from every other, on any machine and under any name. Throws InputError if
  /// the library that it needs is missing.
  virtual std::string Identify() = 0;
  /// Bytes that one worker makes, and that all then give to Join.
  virtual std::string NewGroup() = 0;
  /// Waits for the other workers, each on a thread and a device of its own. Throws PeerError once
  /// `seconds` have passed.
  virtual std::unique_ptr<DeviceReducer> Join(const std::string& group, int worker, int workers,
                                              double seconds) = 0;
};

}  // namespace singa::ops
