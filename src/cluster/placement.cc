#include "cluster/placement.h"

#include <algorithm>
#include <numeric>

#include "config/job_origin.h"
#include "core/ceil_divide.h"
#include "core/check.h"
#include "singa/job.pb.h"

namespace singa {
namespace {

constexpr int kMostWorkers = 4096;

int Covering(int count, int each) { return static_cast<int>(CeilDivide(count, each)); }

/// The process of each of `count` parties, with `each` in all but the last.
std::vector<int> Filling(int count, int each, int first = 0) {
  std::vector<int> places(count);
  for (int i = 0; i < count; ++i) places[i] = first + i / each;
  return places;
}

/// The same, as evenly as can be.
std::vector<int> Dealing(int count, int processes) {
  std::vector<int> places(count);
  for (int i = 0; i < count; ++i) places[i] = i * std::min(processes, count) / count;
  return places;
}

/// The process of each worker, if there is one for every device, and at least one in each process.
std::vector<int> OnePerDevice(std::span<const HostInfo> hosts) {
  std::vector<int> places;
  for (int process = 0; process < std::ssize(hosts); ++process) {
    const HostInfo& host = hosts[process];
    const int64_t before = std::ranges::count(hosts.first(process), host.host, &HostInfo::host);
    const int64_t all = std::ranges::count(hosts, host.host, &HostInfo::host);
    const int64_t devices = host.devices * (before + 1) / all - host.devices * before / all;
    places.insert(places.end(), std::max<int64_t>(1, devices), process);
  }
  return places;
}

class Placer {
 public:
  Placer(const Job& job, const ClusterOptions& options, const comm::Launch& launch)
      : job_(job), cluster_(job.proto().cluster()), options_(options), launch_(launch) {}

  Placement Place(std::span<const HostInfo> hosts) && {
    Require(options_.workers >= 0 && options_.workers <= kMostWorkers,
            "cannot have {} workers; give a number from 1 to {}", options_.workers, kMostWorkers);
    topology_.groups = cluster_.nworker_groups();
    ChooseExchange();
    if (launch_.external()) {
      FitWorkers(hosts);
    } else {
      PlaceWorkers(hosts.front());
    }
    PlaceServers();
    RequireField(!launch_.external() || topology_.processes == launch_.processes, "cluster",
                 "the job has {}, but {} has started {}; start as many, or leave the numbers of "
                 "workers out to have them follow, which takes as many processes for each group",
                 topology_.ToString(), launch_.launcher(), launch_.processes);
    topology_.shares_values = cluster_.share_memory() && HasNeighbouringGroups();
    NoteIdleFields();
    if (topology_.processes > 1 && launch_.kind == comm::Launch::Kind::kAlone &&
        options_.program.empty()) {
      notices_.push_back(
          fmt::format("the job's {} processes run as threads of this one, as "
                      "ClusterOptions::program is not set",
                      topology_.processes));
      std::ranges::fill(topology_.worker_process, 0);
      std::ranges::fill(topology_.server_process, 0);
      topology_.processes = 1;
    }
    // Each watches every other, so too many starve one another before the first step.
    const int most = std::max(64, 2 * hosts.front().cores.count);
    RequireField(launch_.kind != comm::Launch::Kind::kAlone || topology_.processes <= most,
                 "cluster",
                 "the job needs {} processes, and singa starts at most {} on this machine; raise "
                 "nworkers_per_procs or nservers_per_procs",
                 topology_.processes, most);
    return {topology_, notices_};
  }

 private:
  int num_servers() const { return topology_.server_groups * topology_.servers; }
  bool separate() const { return topology_.has_servers() && cluster_.server_worker_separate(); }

  /// 0 if it is left open.
  int AskedWorkers() const {
    if (options_.workers > 0) return options_.workers;
    return cluster_.has_nworkers_per_group() ? cluster_.nworkers_per_group() : 0;
  }

  void SetWorkers(int workers) {
    topology_.workers = workers;
    RequireField(topology_.groups * workers <= kMostWorkers, "cluster",
                 "{} groups of {} are more than the {} workers that a job can have",
                 topology_.groups, workers, kMostWorkers);
  }

  void ChooseExchange() {
    const bool implied = topology_.groups > 1 || cluster_.nserver_groups() > 1 ||
                         cluster_.nservers_per_group() > 1 || cluster_.server_worker_separate();
    if (cluster_.has_exchange() ? cluster_.exchange() == ClusterProto::kAllReduce : !implied) {
      RequireField(topology_.groups == 1, "cluster.exchange",
                   "all-reduce is for one group of workers, and the job has {}; use kServers",
                   topology_.groups);
      return;
    }
    topology_.server_groups = cluster_.nserver_groups();
    topology_.servers = cluster_.nservers_per_group();
    RequireField(topology_.server_groups <= topology_.groups, "cluster.nserver_groups",
                 "each of the {} server groups needs a worker group to serve, and there {}; raise "
                 "nworker_groups, or use nservers_per_group for more servers",
                 topology_.server_groups,
                 topology_.groups == 1 ? "is 1" : fmt::format("are {}", topology_.groups));
    RequireField(num_servers() <= kMostWorkers, "cluster", "a job can have at most {} servers",
                 kMostWorkers);
  }

  /// On this machine, in as many processes as it takes.
  void PlaceWorkers(const HostInfo& host) {
    SetWorkers(AskedWorkers() > 0 ? AskedWorkers() : std::max(1, host.devices / topology_.groups));
    const int count = topology_.groups * topology_.workers;
    // A job that counts its workers itself has a process for each, as in SINGA 0.3.
    threads_ = options_.workers > 0 || (AskedWorkers() == 0 && topology_.workers > 1);
    // So do workers with a GPU each, as one thread's CUDA call can block another's launch.
    const bool by_group = threads_ && !cluster_.has_nworkers_per_procs() && count > host.gpus;
    topology_.worker_process =
        Filling(count, by_group ? topology_.workers : cluster_.nworkers_per_procs());
    if (count < host.devices) {
      notices_.push_back(
          fmt::format("only {} of the {} GPUs will have a worker", count, host.devices));
    }
  }

  /// In the launcher's processes.
  void FitWorkers(std::span<const HostInfo> hosts) {
    const int server_processes =
        separate() ? Covering(num_servers(), cluster_.nservers_per_procs()) : 0;
    const int processes = launch_.processes - server_processes;
    RequireField(
        processes > 0, "cluster.server_worker_separate",
        "the servers take {} processes, which leaves none of the {} that {} has started for "
        "workers",
        server_processes, launch_.processes, launch_.launcher());
    const int each = cluster_.nworkers_per_procs();
    const std::vector<int> room = cluster_.has_nworkers_per_procs()
                                      ? Filling(std::min(processes * each, 2 * kMostWorkers), each)
                                      : OnePerDevice(hosts.first(processes));
    SetWorkers(AskedWorkers() > 0 ? AskedWorkers()
                                  : std::max(1, static_cast<int>(room.size()) / topology_.groups));
    const int count = topology_.groups * topology_.workers;
    threads_ = true;
    if (count == std::ssize(room)) {
      topology_.worker_process = room;
    } else {
      topology_.worker_process =
          cluster_.has_nworkers_per_procs() ? Filling(count, each) : Dealing(count, processes);
    }
  }

  void PlaceServers() {
    const int worker_processes = topology_.worker_process.back() + 1;
    topology_.processes = worker_processes;
    if (!topology_.has_servers()) return;
    if (separate() || cluster_.has_nservers_per_procs() || !threads_) {
      topology_.server_process =
          Filling(num_servers(), cluster_.nservers_per_procs(), separate() ? worker_processes : 0);
    } else {
      topology_.server_process =
          Dealing(num_servers(), launch_.external() ? launch_.processes : worker_processes);
    }
    topology_.processes = std::max(worker_processes, topology_.server_process.back() + 1);
  }

  /// Whether a process has two groups that use one server group.
  bool HasNeighbouringGroups() const {
    for (int group = 1; group < topology_.groups; ++group) {
      const int first = group * topology_.workers;
      if (topology_.worker_process[first - 1] == topology_.worker_process[first] &&
          topology_.ServerGroupOf(group - 1) == topology_.ServerGroupOf(group)) {
        return true;
      }
    }
    return false;
  }

  /// A field that says what it would by default is not worth a notice.
  void NoteIdleFields() {
    const auto note = [&](bool idle, const char* field, const char* why) {
      if (!idle) return;
      notices_.push_back(fmt::format("{}: {} has no effect {}",
                                     job_.Locate(JoinPath("cluster", field)), field, why));
    };
    const ClusterProto& c = cluster_;
    const bool servers = topology_.has_servers();
    note(!servers && c.nserver_groups() > 1, "nserver_groups", "with all-reduce");
    note(!servers && c.nservers_per_group() > 1, "nservers_per_group", "with all-reduce");
    note(!servers && c.nservers_per_procs() > 1, "nservers_per_procs", "with all-reduce");
    note(!servers && c.server_worker_separate(), "server_worker_separate", "with all-reduce");
    note(c.has_bucket_kib() && (servers || topology_.lone()), "bucket_kib",
         "without all-reduce among several workers");
    note(c.sync_freq() > 1 && topology_.server_groups < 2, "sync_freq",
         "without several server groups");
    note(c.has_staleness() && topology_.groups <= std::max(1, topology_.server_groups), "staleness",
         "unless several worker groups use one server group");
    note(c.compression() != ClusterProto::kNone && topology_.lone(), "compression",
         "for a lone worker");
    note(c.has_top_k_ratio() && c.compression() != ClusterProto::kTopK, "top_k_ratio",
         "without kTopK");
    note(c.tcp() && topology_.processes == 1, "tcp", "within one process");
    note(c.has_port() && topology_.processes == 1, "port", "within one process");
    note(c.has_interface() && topology_.processes == 1, "interface", "within one process");
    note(c.has_max_restarts() && launch_.external(), "max_restarts",
         "under a launcher; start it again with --resume");
  }

  const Job& job_;
  const ClusterProto& cluster_;
  const ClusterOptions& options_;
  const comm::Launch& launch_;
  Topology topology_;
  bool threads_ = false;  // Whether the processes are fixed, so that more servers are more threads.
  std::vector<std::string> notices_;
};

}  // namespace

Placement Place(const Job& job, const ClusterOptions& options, const comm::Launch& launch,
                std::span<const HostInfo> hosts) {
  return Locating(job, [&] { return Placer(job, options, launch).Place(hosts); });
}

}  // namespace singa
