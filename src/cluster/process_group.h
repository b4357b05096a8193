#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>

#include "cluster/placement.h"
#include "comm/collective.h"
#include "comm/mpi_collective.h"
#include "comm/process/file_rendezvous.h"
#include "comm/stub.h"
#include "singa/job.pb.h"

namespace singa {

/// How one process reaches the others of its job, and its workers and servers each other. They all
/// make the same calls in the same order. A process that is alone opens nothing that it does not
/// need.
class ProcessGroup {
 public:
  /// What one worker needs.
  struct Ties {
    std::unique_ptr<comm::Collective> layers;
    std::unique_ptr<comm::Collective> gradients;  ///< With all-reduce.
    std::optional<Dealer> params;                 ///< With servers.
  };

  /// Processes that MPI does not introduce meet within `folder`. The job and the monitor must
  /// outlive this. `on_hang` is that of ClusterOptions.
  ProcessGroup(const Job& job, comm::Launch launch, const io::Path& folder,
               comm::FailureMonitor& monitor, const NoticeCallback& on_notice,
               const NoticeCallback& on_hang);

  /// Runs `work` in every process, and returns what each returned. If any throws, they all do: the
  /// first of those its own error, and the others a RelayedError.
  std::vector<std::string> AllGather(const std::function<std::string()>& work);

  /// Comes first. Returns every process's host.
  std::vector<HostInfo> Introduce(const std::function<HostInfo()>& host);
  /// Comes next, and opens the sockets.
  void Connect(const std::function<Topology()>& place);
  const Topology& topology() const { return topology_; }

  /// Each of these once, for this process's own.
  Ties TakeTies(const Address& worker);
  Dealer TakeSocket(const Address& server);

  /// For a process that is about to end without destroying this.
  void RemoveFiles() { socket_folder_.reset(); }

  /// The last AllGather.
  std::vector<std::string> Part(const std::function<std::string()>& work, comm::Seconds deadline);

 private:
  struct Card {
    std::string host, machine, public_key;
  };

  /// As in " on node7". Empty if the job is on one host.
  std::string Whereabouts(int process) const;
  std::string Listen();
  bool OnOneMachine() const;
  /// Throws InputError.
  comm::NetworkInterface Interface() const;
  /// Whether the ranks are just the workers of an all-reduce, for which MPI has collectives.
  bool RanksAreWorkers() const;
  bool SumsOverMpi() const {
    return RanksAreWorkers() && (OnOneMachine() || !job_.proto().cluster().encrypt());
  }
  std::unique_ptr<comm::Collective> MakeCollective(const Address& worker, Channel channel);
  std::vector<Address> Processes() const;

  const Job& job_;
  const comm::Launch launch_;
  comm::FailureMonitor& monitor_;
  const NoticeCallback on_notice_;
  Topology topology_;
  std::optional<KeyPair> keys_;
  std::vector<Card> cards_;
  uint64_t job_number_ = 0;
  bool has_gpus_ = false;

  std::unique_ptr<MpiWorld> mpi_;
  std::unique_ptr<comm::FileRendezvous> rendezvous_;
  std::optional<comm::PrivateFolder> socket_folder_;
  std::optional<comm::Stub> stub_;
  std::unique_ptr<comm::Collective> processes_;
  std::map<std::pair<int, Channel>, std::vector<std::unique_ptr<comm::Mesh>>> thread_meshes_;
  std::map<std::string, Ties> ties_;  // By the name of a worker or server.
};

}  // namespace singa
