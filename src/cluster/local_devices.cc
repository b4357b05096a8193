#include <algorithm>

#include "cluster/placement.h"
#include "config/job_origin.h"
#include "core/check.h"
#include "core/system/module_path.h"
#include "singa/core/allocation_mode.h"
#include "singa/job.pb.h"

namespace singa {

LocalDevices::LocalDevices(const Job& job, DeviceOptions options)
    : options_(std::move(options)), from_job_(options_.name.empty() && !job.proto().gpu().empty()) {
  if (options_.threads == 0) options_.threads = job.proto().num_openblas_threads();
  if (!from_job_) {
    choice_ = DeviceChoice::Of(options_.name, options_.on_notice);
    return;
  }
  const auto& gpus = job.proto().gpu();
  choice_.names = Locating(job, [&] {
    return WithinField("gpu", "", [&] {
      return AllocationMode::MultiGPU({gpus.begin(), gpus.end()}).LocalDevices();
    });
  });
}

std::vector<std::string> LocalDevices::NamesForSeveral() const {
  const bool any_gpu = choice_.automatic && choice_.names.front() != "cpu";
  return any_gpu ? AllocationMode::MultiGPU().LocalDevices() : choice_.names;
}

HostInfo LocalDevices::host() const {
  const auto is_gpu = [](const std::string& name) { return name != "cpu"; };
  return {comm::HostName(), comm::Cores::OfThisProcess(), static_cast<int>(choice_.names.size()),
          static_cast<int>(std::ranges::count_if(NamesForSeveral(), is_gpu))};
}

std::vector<DeviceOptions> LocalDevices::For(const Topology& topology,
                                             std::span<const HostInfo> hosts, int process) const {
  const HostInfo& own = hosts[process];
  size_t before = 0;   // Workers of this machine in earlier processes.
  int neighbours = 0;  // Workers on the same cores, with this process's.
  for (const int other : topology.worker_process) {
    if (hosts[other].host != own.host) continue;
    before += other < process ? 1 : 0;
    neighbours += hosts[other].cores.id == own.cores.id ? 1 : 0;
  }
  const std::vector<std::string> names = topology.lone() ? choice_.names : NamesForSeveral();

  std::vector<DeviceOptions> devices(std::ranges::count(topology.worker_process, process),
                                     options_);
  for (size_t i = 0; i < devices.size(); ++i) {
    devices[i].name = from_job_ && i >= names.size() ? "cpu" : names[(before + i) % names.size()];
    Require(!options_.pool || devices[i].name == devices.front().name,
            "one memory pool cannot serve both {} and {}", devices.front().name, devices[i].name);
    if (options_.threads == 0 && neighbours > 1 && Environment("OMP_NUM_THREADS").empty()) {
      devices[i].threads = std::max(1, own.cores.count / neighbours);
    }
  }
  return devices;
}

}  // namespace singa
