#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <memory>
#include <semaphore>

#include "cluster/process_group.h"
#include "comm/worker_group.h"
#include "run/training.h"
#include "singa/core/worker_thread.h"
#include "singa/train/server.h"
#include "train/exchange/server_exchange.h"
#include "train/worker_observer.h"

namespace singa {

/// What one process is asked to do for a job.
struct ProcessConfig {
  Job job;
  DeviceOptions device;
  ClusterOptions cluster;
  comm::Launch launch;
  io::Path checkpoints = {};                ///< Of the run that is to resume, if any.
  const std::atomic<bool>* stop = nullptr;  ///< Ends a long check of the data.

  /// Those of a call that this process's own user has made.
  static ProcessConfig From(const Job& job, const DeviceOptions& device,
                            const ClusterOptions& cluster);
  /// The job's topology, if this process is to start others for it. Throws InputError.
  std::optional<Topology> ToSupervise() const;
};

/// The workers and servers of one process. Every process of the job makes the same calls.
class ProcessRuntime {
 public:
  /// Meets the other processes, if need be within `folder`, opens devices and builds nets. Without
  /// `evaluate`, those are only the training nets. Only the first process gives notices.
  /// Throws OutOfMemoryError for a job that does not fit its machine.
  ProcessRuntime(ProcessConfig config, const io::Path& folder, bool evaluate,
                 NoticeCallback on_notice);

  const Topology& topology() const { return processes_.topology(); }
  /// Worker 0.0, or null if it is in another process.
  Training* leader() const { return leads() ? members_.front().training.get() : nullptr; }

  /// Runs `work` where the leader is. Every process gets its result, or fails with it.
  std::string AtLeader(const std::function<std::string(Training&)>& work);
  /// Gives every worker and server the leader's position and values. The arguments are as for
  /// StartingPoint::Of.
  void Align(io::TensorFile values, io::TensorFile updater);
  /// Runs the servers, and `body` for each worker, all at once. A lone worker has the calling
  /// thread. The observer is the leader's, and the others only watch `stop`.
  void Run(WorkerObserver* observer, const std::atomic<bool>* stop,
           const std::function<void(Training&)>& body);
  /// The last call, which is otherwise as AtLeader.
  std::string Part(const std::function<std::string(Training&)>& work);

 private:
  /// In the order in which each needs the one before.
  struct Member {
    Address address;
    std::shared_ptr<Device> device;
    std::optional<Dealer> socket;
    std::unique_ptr<comm::WorkerGroup> group;
    std::unique_ptr<Training> training;
    /// Null unless others may compute on the same values.
    std::shared_ptr<SharedVersions> versions;
  };

  /// The thread of a worker or a server.
  struct Task {
    explicit Task(const Address& address) : party(address) {}

    Address party;
    std::atomic<bool> done = true;
    std::optional<WorkerThread> thread;
  };

  bool leads() const { return config_.launch.process == 0; }
  void OpenDevices(const std::vector<DeviceOptions>& devices);
  /// The first member that could have that one's values, which may be itself.
  Member& LenderTo(const Member& member);
  /// A member's share and data.
  NetSetup SetupOf(const Member& member) const;
  /// This process's PeakByDryRun. 0 unless its workers are all on the CPU.
  size_t PeakOfDryRun(bool evaluate) const;
  /// Throws OutOfMemoryError unless the processes of this machine fit it. Each of `needs` has a
  /// process's machine, a space and its peak.
  void RequireRoom(const std::vector<std::string>& needs) const;
  void Build(Member& member, bool evaluate);
  /// Runs `work` for each worker on a thread of its own, and the servers on theirs.
  void InThreads(const std::function<void(Member&)>& work);
  /// Returns once all are done, each of which then releases `ended`.
  void Await(const std::deque<Task>& tasks, std::counting_semaphore<>& ended);
  void WatchDevices();

  const ProcessConfig config_;
  const io::Path run_folder_;  // Empty in a benchmark, which has none.
  const NoticeCallback on_notice_;
  comm::FailureMonitor monitor_;
  ProcessGroup processes_;
  std::shared_ptr<DataCatalog> data_;
  std::deque<Member> members_;
  std::deque<Server> servers_;
};

}  // namespace singa
