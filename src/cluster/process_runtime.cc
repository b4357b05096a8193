#include "cluster/process_runtime.h"

#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <semaphore>
#include <thread>

#include "cluster/memory_need.h"
#include "cluster/partition_notices.h"
#include "cluster/starting_point.h"
#include "cluster/tensor_relay.h"
#include "comm/failure.h"
#include "comm/faults.h"
#include "config/job_origin.h"
#include "config/open_device.h"
#include "config/partitioning.h"
#include "config/shard_request_of.h"
#include "core/check.h"
#include "core/system/thread_sanitizer.h"
#include "core/text.h"
#include "data/catalog.h"
#include "data/observer.h"
#include "io/log.h"
#include "net/layer_state.h"
#include "net/net_setup.h"
#include "train/exchange/all_reduce.h"
#include "train/exchange/server_setup.h"
#include "train/exchange/sharded_exchange.h"
#include "train/worker_state.h"

namespace singa {
namespace {

void Ignore(const std::string& /*notice*/) {}

/// The observer of a worker that reports nothing.
class Follower final : public WorkerObserver {
 public:
  explicit Follower(const std::atomic<bool>* stop) : stop_(stop) {}
  bool WantsStop() override { return stop_ != nullptr && *stop_; }

 private:
  const std::atomic<bool>* stop_;
};

void LogPlan(const Address& worker, const Training& training) {
  if (!io::IsLogged(io::Severity::kInfo)) return;
  const NeuralNet& net = *training.train_net;
  const ParamStore& params = *net.setup().params;
  const char* const sharded =
      params.window() != nullptr ? "kAll" : (params.shards() != nullptr ? "kState" : "kNone");
  io::Log(io::Severity::kInfo,
          fmt::format(
              "{} on {}: {} layers{}, shard: {}, {} of parameters and gradients, {} of activations",
              worker.ToString(), training.device->description(), net.layers().size(),
              PlanOf(net) != nullptr ? " of a partitioned net" : "", sharded,
              FormatBytes(params.bytes()), FormatBytes(net.arena_bytes())));
  if (!io::IsLogged(io::Severity::kDetail)) return;
  for (const Layer* layer : net.layers()) {
    io::Log(io::Severity::kDetail,
            fmt::format("{} runs {} ({}){}{}", worker.ToString(), layer->name(), layer->type(),
                        layer->fused().empty() ? "" : ", fused with ",
                        fmt::join(layer->fused(), ", ")));
  }
}

}  // namespace

ProcessConfig ProcessConfig::From(const Job& job, const DeviceOptions& device,
                                  const ClusterOptions& cluster) {
  return {job, device, cluster, cluster.join_launcher ? comm::Launch::Detect() : comm::Launch()};
}

std::optional<Topology> ProcessConfig::ToSupervise() const {
  if (cluster.program.empty() || launch.kind != comm::Launch::Kind::kAlone) return std::nullopt;
  const HostInfo host = LocalDevices(job, {.name = device.name}).host();
  const Topology topology = Place(job, cluster, launch, {&host, 1}).topology;
  return topology.processes > 1 ? std::optional(topology) : std::nullopt;
}

ProcessRuntime::ProcessRuntime(ProcessConfig config, const io::Path& folder, bool evaluate,
                               NoticeCallback on_notice)
    : config_(std::move(config)),
      run_folder_(evaluate ? folder : io::Path()),
      on_notice_(leads() && on_notice ? std::move(on_notice) : Ignore),
      monitor_(comm::Seconds(config_.job.proto().cluster().timeout_seconds()),
               comm::Faults::For(config_.launch.attempt)),
      processes_(config_.job, config_.launch, folder, monitor_, on_notice_,
                 config_.cluster.on_hang) {
  std::optional<LocalDevices> devices;
  const std::vector<HostInfo> hosts = processes_.Introduce([&] {
    DeviceOptions options = config_.device;
    if (!options.on_notice || !leads()) options.on_notice = on_notice_;
    return devices.emplace(config_.job, options).host();
  });
  processes_.Connect([&] {
    const Placement placement = Place(config_.job, config_.cluster, config_.launch, hosts);
    std::ranges::for_each(placement.notices, on_notice_);
    const int rank = config_.launch.process;
    io::Log(io::Severity::kInfo,
            fmt::format("rank {} of {} on {}, pid {}: {}; {}", rank, config_.launch.processes,
                        comm::HostName(), getpid(), placement.topology.NameOf(rank),
                        placement.topology.lone() ? "alone" : placement.topology.ToString()));
    return placement.topology;
  });
  processes_.AllGather([&] {
    OpenDevices(devices.value().For(topology(), hosts, config_.launch.process));
    return "";
  });
  InThreads([this](Member& member) {
    member.group->Connect(*member.device, config_.job.proto().cluster().encrypt(),
                          &member == &members_.front() ? on_notice_ : Ignore, [this] {
                            monitor_.Check();
                            Require<Error>(config_.stop == nullptr || !*config_.stop, "{}",
                                           data::ScopedStop::kStoppedEarly);
                          });
  });
  const std::vector<std::string> needs = processes_.AllGather([&] {
    if (!members_.empty()) {
      data_ = CatalogOf(config_.job, config_.checkpoints, config_.cluster.overcommit);
      data_->StopOn(config_.stop);
    }
    return fmt::format("{} {}", comm::MachineId(),
                       config_.cluster.overcommit ? 0 : PeakOfDryRun(evaluate));
  });
  processes_.AllGather([&] {
    RequireRoom(needs);
    for (Member& member : members_) Build(member, evaluate);
    return "";
  });
}

void ProcessRuntime::OpenDevices(const std::vector<DeviceOptions>& devices) {
  for (const Address& address : topology().In(config_.launch.process, Entity::kWorker)) {
    DeviceOptions options = devices[members_.size()];
    if (!members_.empty()) options.on_notice = Ignore;
    ProcessGroup::Ties ties = processes_.TakeTies(address);
    members_.push_back(
        {address, Locating(config_.job, [&] { return OpenDevice(config_.job.proto(), options); }),
         std::move(ties.params),
         std::make_unique<comm::WorkerGroup>(std::move(ties.layers), std::move(ties.gradients))});
    if (topology().shares_values) members_.back().device = LenderTo(members_.back()).device;
  }
}

ProcessRuntime::Member& ProcessRuntime::LenderTo(const Member& member) {
  const bool partitioned = AsksForPartitioning(config_.job.proto());
  return *std::ranges::find_if(members_, [&](const Member& other) {
    return other.device->name() == member.device->name() &&
           (!partitioned || other.address.id == member.address.id) &&
           topology().ServerGroupOf(other.address.group) ==
               topology().ServerGroupOf(member.address.group);
  });
}

NetSetup ProcessRuntime::SetupOf(const Member& member) const {
  const auto [group, id, flag] = member.address;
  NetSetup options;
  options.share = {id, topology().workers, group, topology().groups,
                   config_.job.proto().cluster().sync_batch_norm()};
  options.shard = Locating(config_.job, [&] {
    return ShardRequestOf(config_.job.proto(), topology(), member.address.id);
  });
  options.data = data_;
  return options;
}

size_t ProcessRuntime::PeakOfDryRun(bool evaluate) const {
  // A GPU refuses what does not fit when it is asked, whereas the host kills the process later.
  const auto on_host = [](const Member& member) { return !member.device->asynchronous(); };
  if (members_.empty() || !std::ranges::all_of(members_, on_host)) return 0;
  DeviceOptions options = config_.device;
  options.threads = members_.front().device->threads();
  const std::shared_ptr<Device> device = OpenDryRunDevice(config_.job.proto(), options);
  std::vector<NetSetup> workers;
  for (const Member& member : members_) workers.emplace_back(SetupOf(member)).device = device;
  return PeakByDryRun(config_.job, topology(), config_.launch.process, workers, evaluate);
}

void ProcessRuntime::RequireRoom(const std::vector<std::string>& needs) const {
  const std::string& own = needs[config_.launch.process];
  const std::string machine = own.substr(0, own.find(' ') + 1);
  size_t bytes = 0;
  for (const std::string& need : needs) {
    if (need.starts_with(machine)) bytes += std::stoull(need.substr(machine.size()));
  }
  const std::string shortage = ShortageOf(bytes);
  Require<OutOfMemoryError>(shortage.empty(), "{}", shortage);
}

void ProcessRuntime::Build(Member& member, bool evaluate) {
  const ClusterProto& cluster = config_.job.proto().cluster();
  const auto [group, id, flag] = member.address;
  NetSetup options = SetupOf(member);
  options.device = member.device;
  options.on_notice = &member == &members_.front() ? on_notice_ : Ignore;
  options.reducer = member.group.get();
  options.write_outputs = evaluate && group == 0 && id == 0;
  options.partitioning = PartitioningOf(config_.job, topology(), &member.group->blob_channel());
  if (topology().shares_values) {
    const Member& lender = LenderTo(member);
    member.versions = &lender == &member ? std::make_shared<SharedVersions>() : lender.versions;
    if (&lender != &member) {
      const Tensor values = lender.training->train_net->setup().params->trainable_values();
      thread_sanitizer::RacesOnPurpose(values.address(), values.bytes());
      options.params = std::make_shared<ParamStore>(values);
    }
  }
  try {
    member.training = std::make_unique<Training>(config_.job, options, evaluate && group == 0);
    member.training->CacheFrozenLayers(config_.job.proto());
  } catch (const OutOfMemoryError& error) {
    if (MemoryLimitOf(config_.job.proto()) == 0) throw;
    const PartitionPlan* const plan =
        options.partitioning ? options.partitioning->training.get() : nullptr;
    Fail<OutOfMemoryError>("{}: {}\n{}", member.address.ToString(), error.what(),
                           AdviceOnMemory(config_.job.proto(), plan, id));
  }
  LogPlan(member.address, *member.training);
  if (topology().lone()) return;

  Worker& worker = member.training->worker;
  RequireFit(config_.job, topology(), worker);
  const GroupExchange::Context context{member.address,
                                       cluster,
                                       *worker.train_net().setup().params,
                                       worker.updater().parts(),
                                       *member.group,
                                       run_folder_,
                                       config_.job.proto().train_one_batch().alg() != kUserAlg};
  worker.state().SetExchange(WithFaults(
      member.socket
          ? MakeServerExchange(context, topology(), std::move(*member.socket), member.versions)
          : (context.params.shards() != nullptr ? MakeShardedExchange : MakeAllReduce)(context),
      monitor_.faults(), member.address, worker.updater().parts()));
}

std::string ProcessRuntime::AtLeader(const std::function<std::string(Training&)>& work) {
  return std::move(processes_.AllGather([&] { return leads() ? work(*leader()) : ""; }).front());
}

std::string ProcessRuntime::Part(const std::function<std::string(Training&)>& work) {
  // A process without work comes here at once. The others have deadlines, and its stub hears of
  // them.
  const bool idle = members_.empty() && servers_.empty();
  const comm::Seconds deadline = idle ? comm::Seconds::max() : monitor_.ending();
  return processes_.Part([&] { return leads() ? work(*leader()) : ""; }, deadline).front();
}

void ProcessRuntime::Align(io::TensorFile values, io::TensorFile updater) {
  if (topology().lone()) return;
  // Within one process, the other workers read the leader's tensors where they are.
  const bool alone = config_.launch.processes == 1;
  StartingPoint start;
  std::optional<TensorRelay> relay;
  const std::string message = AtLeader([&](Training& first) -> std::string {
    start = StartingPoint::Of(first, std::move(values), std::move(updater));
    if (alone) return "";
    relay.emplace(first, start);
    return start.Serialize();
  });
  if (!alone) start = StartingPoint::Parse(message);
  processes_.AllGather([&] {
    for (const Member& member : members_) start.ApplyTo(*member.training);
    for (const Address& address : topology().In(config_.launch.process, Entity::kServer)) {
      const std::vector<ParamSlice> slices = SliceParams(start.params, topology().servers);
      if (address.id > slices.back().server) continue;
      servers_.emplace_back(address.group, address.id)
          .Setup(
              {config_.job.proto(), topology(), monitor_, start.steps, start.position.step, slices},
              processes_.TakeSocket(address));
    }
    return "";
  });
  if (start.relayed.empty()) return;
  // A process applies each message in the round that brings the next, where all hear if it fails.
  std::string part;
  const auto relay_one = [&]() -> std::string {
    for (const Member& member : members_) {
      if (!part.empty()) TensorRelay::Apply(part, *member.training);
    }
    return relay ? relay->Next() : "";
  };
  do {
    part = processes_.AllGather(relay_one).front();
  } while (!part.empty());
}

void ProcessRuntime::Run(WorkerObserver* observer, const std::atomic<bool>* stop,
                         const std::function<void(Training&)>& body) {
  InThreads([&](Member& member) {
    Follower follower(stop);
    Training& training = *member.training;
    training.worker.state().SetObserver(&training == leader() ? observer : &follower);
    body(training);
    training.worker.state().SetObserver(nullptr);
    io::Log(io::Severity::kInfo,
            fmt::format("{} ends before step {}, and has sent {} bytes in {} messages",
                        member.address.ToString(), training.worker.state().position.step,
                        member.group->bytes_sent(), member.group->messages()));
  });
}

void ProcessRuntime::InThreads(const std::function<void(Member&)>& work) {
  if (topology().lone()) {
    work(members_.front());
    return;
  }
  std::counting_semaphore<> ended(0);
  std::deque<Task> tasks;
  const auto start = [&](const Address& party, const std::shared_ptr<Device>& device,
                         const std::function<void()>& body) {
    Task& task = tasks.emplace_back(party);
    task.thread.emplace(device, [this, body, &task, &ended](const WorkerThread&) {
      monitor_.Guard(body);
      task.done = true;
      ended.release();
    });
    task.done = false;
    try {
      task.thread->Start();
    } catch (...) {
      task.done = true;
      throw;
    }
  };
  monitor_.Guard([&] {
    for (Server& server : servers_) {
      start({server.group_id(), server.server_id(), Entity::kServer},
            Device::Open({.name = "cpu", .threads = 1}), [&server] { server.Run(); });
    }
    for (Member& member : members_) {
      start(member.address, member.device, [&] {
        member.group->set_busy(true);
        work(member);
        member.device->Synchronize();
        member.group->set_busy(false);
      });
    }
  });
  Await(tasks, ended);
  for (Task& task : tasks) {
    if (task.thread) monitor_.Guard([&] { task.thread->Join(); });
  }
  monitor_.Check();
}

void ProcessRuntime::Await(const std::deque<Task>& tasks, std::counting_semaphore<>& ended) {
  std::function<void(const std::string&)> on_hang = config_.cluster.on_hang;
  // A launcher kills this process soon after another has heard of the failure and left.
  comm::Deadline winding_up(config_.launch.external()
                                ? std::min(monitor_.timeout(), comm::Seconds(1))
                                : monitor_.timeout());
  comm::Deadline ending(monitor_.ending());
  const auto done = [](const Task& task) { return task.done.load(); };
  for (auto late = tasks.begin(); (late = std::ranges::find_if_not(tasks, done)) != tasks.end();) {
    std::ignore = ended.try_acquire_for(comm::Deadline::kSlice);
    WatchDevices();
    if (std::ranges::none_of(tasks, done)) ending.Renew();
    monitor_.Guard([&] { ending.Endure(monitor_, [&] { return monitor_.NameOf(late->party); }); });
    if (!monitor_.failure()) {
      winding_up.Renew();
    } else if (on_hang && winding_up.Exhausted()) {
      processes_.RemoveFiles();
      monitor_.Guard(
          [&] { std::exchange(on_hang, nullptr)(comm::Failure::Of(monitor_.failure()).message); });
    }
  }
}

/// A worker that waits for its GPU cannot look at the monitor, so its sums must be ended for it.
void ProcessRuntime::WatchDevices() {
  for (const Member& member : members_) monitor_.Guard([&] { member.group->Patrol(); });
}

}  // namespace singa
