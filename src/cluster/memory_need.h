#pragma once

// How much of a machine's memory the processes of a job take at their peak.

#include <functional>
#include <span>
#include <string>

#include "run/training.h"
#include "singa/job/inspect.h"

namespace singa {

/// The sizes of a worker's tensors. Its device has had `before` bytes in use before it was built.
WorkerSummary MeasureWorker(const Training& training, size_t before = 0);

/// 0 unless the device's pool keeps count.
size_t BytesInUseOn(const Device& device);

/// What the workers and servers of a job add to the memory of the processes that they are in.
class MemoryNeed {
 public:
  /// `net` is a training net of the job, if only as shapes. `slots` is how many values the updater
  /// keeps for each of a parameter's.
  MemoryNeed(const JobProto& job, const Topology& topology, const NeuralNet& net, int slots);

  /// `worker_of(id)` describes that worker of a group. Without `on_host`, their tensors are on
  /// GPUs.
  size_t OfProcess(int process, const std::function<WorkerSummary(int)>& worker_of, bool on_host,
                   int threads) const;

 private:
  /// The messages between a worker and its servers about so many bytes of values.
  size_t InFlight(size_t values) const;
  size_t OfServer(const Address& server) const;

  const Topology& topology_;
  bool keeps_residuals_;
  size_t slots_;
  size_t trainable_bytes_ = 0;  // Of the whole model's values.
  size_t largest_bytes_ = 0;    // Of one parameter whose first values are drawn.
};

/// What this process holds now: the program, the data that it has read, and all that is not a
/// tensor of the nets that it has built on a DryRunPool.
size_t BaselineBytes();

/// The peak of a process whose workers are on the CPU, from a dry run of each kind of them. Each of
/// `workers` has a share, and all have one device with a DryRunPool and one catalog. It is 0 for a
/// job that fits by a wide margin, which its shapes show sooner. Throws InputError for a bad job.
size_t PeakByDryRun(const Job& job, const Topology& topology, int process,
                    std::span<const NetSetup> workers, bool evaluate);

/// Why processes that need `bytes` in all cannot run on this machine. Empty if they can.
std::string ShortageOf(size_t bytes);

}  // namespace singa
