#pragma once

// Which workers and servers a job has, in which processes, and on which devices.

#include <span>
#include <string>
#include <vector>

#include "comm/process/launch.h"
#include "comm/process/machine.h"
#include "core/device_choice.h"
#include "singa/job/cluster.h"
#include "singa/job/job.h"
#include "train/exchange/topology.h"

namespace singa {

/// What each process tells the others before the work is dealt.
struct HostInfo {
  std::string host;
  comm::Cores cores;
  int devices = 1;  ///< That its machine offers the job.
  int gpus = 0;     ///< Those that several workers would be dealt.
};

/// The devices that a job may use on this machine.
class LocalDevices {
 public:
  /// Throws InputError.
  LocalDevices(const Job& job, DeviceOptions options);

  HostInfo host() const;

  /// One for each worker of that process. Those that share cores divide them.
  std::vector<DeviceOptions> For(const Topology& topology, std::span<const HostInfo> hosts,
                                 int process) const;

 private:
  /// Those that several workers are dealt in turn. "auto" then stands for all the GPUs.
  std::vector<std::string> NamesForSeveral() const;

  DeviceOptions options_;
  DeviceChoice choice_;
  bool from_job_;
};

struct Placement {
  Topology topology;
  /// About fields that have no effect here, and about what is not as the job asks.
  std::vector<std::string> notices;
};

/// With a launcher, `hosts` are those of its processes, and the job must fit them. Otherwise only
/// the first is looked at. Throws InputError.
Placement Place(const Job& job, const ClusterOptions& options, const comm::Launch& launch,
                std::span<const HostInfo> hosts);

}  // namespace singa
