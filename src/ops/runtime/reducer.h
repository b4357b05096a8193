#pragma once

// Sums over the workers of a group. All of them make the same calls in the same order, on row-major
// tensors of one size and type: float32, float64 or bfloat16. All get the same bits.

#include <functional>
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

/// Moves the shards of tensors that have one equal part for each worker. Each transfer comes after
/// the work that is queued and the transfers before it, and runs beside what follows, which must
/// leave its tensors alone.
class ShardTransport {
 public:
  virtual ~ShardTransport() = default;

  /// Replaces this worker's own part by the group's sum.
  virtual void StartReduceScatter(const Tensor& whole) = 0;
  /// Fills `whole` with every worker's `part`, which may be the one that lies in it.
  virtual void StartAllGather(const Tensor& part, const Tensor& whole) = 0;
  /// Work that is queued from now on comes after all that was started.
  virtual void FinishSums() = 0;
};

/// One that only queues work on its device, and so can be recorded.
class DeviceReducer : public Reducer, public ShardTransport {
 public:
  /// Sum as a transfer. A later Sum need not wait for it.
  virtual void StartSum(const Tensor& tensor) = 0;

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
  /// `seconds` have passed. Meanwhile it calls `check`, unless that is empty, which may throw.
  virtual std::unique_ptr<DeviceReducer> Join(const std::string& group, int worker, int workers,
                                              double seconds,
                                              const std::function<void()>& check) = 0;
};

}  // namespace singa::ops
