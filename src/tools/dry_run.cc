#include "tools/dry_run.h"

#include <algorithm>
#include <map>

#include "cluster/memory_need.h"
#include "config/job_origin.h"
#include "config/open_device.h"
#include "config/partitioning.h"
#include "config/queries.h"
#include "core/check.h"
#include "net/net_setup.h"
#include "net/partition/choose_splits.h"
#include "net/partition/footprint.h"
#include "weights/trained_samples.h"

namespace singa {

DryRun::DryRun(const Job& job, const DeviceOptions& device, const ClusterOptions& cluster,
               bool for_gpu)
    : job_(job), for_gpu_(for_gpu), data_(CatalogOf(job, {}, cluster.overcommit)) {
  const LocalDevices devices(job, device);
  const HostInfo host = devices.host();
  placement_ = Place(job, cluster, {}, {&host, 1});
  device_options_ = devices.For(topology(), std::vector(topology().processes, host), 0).front();
  device_ = OpenWithoutLimit();
  device_options_.on_notice = nullptr;
  Locating(job, [&] {
    basis_ = CostBasisOf(job.proto(), topology());
    const NetSetup options = OptionsOf(NetPhase::kTrain);
    WithinField("neuralnet", "", [&] {
      shapes_ = std::make_shared<const ShapeOnlyNet>(job.proto().neuralnet(), options, nullptr);
      plan_ = PlanFor(topology().workers);
    });
  });
  if (for_gpu_) return;
  const auto room = static_cast<double>(PlainMemoryOf(device_->name())->GetMemUsage().second);
  for (int worker = 0; room > 0 && worker < topology().workers; ++worker) {
    const Footprint footprint = Footprint::OfWorker(*plan_, worker, basis_);
    // A dry run takes no memory for tensors, but its plans still grow with the parameters.
    constexpr double kMostForDryRun = 8;
    too_large_ = too_large_ ||
                 (on_host() ? footprint.params > kMostForDryRun * room
                            : topology().workers > 1 &&
                                  (footprint.params > room / 4 || footprint.Total(basis_) > room));
  }
}

NetSetup DryRun::OptionsOf(NetPhase phase) const {
  NetSetup options = NetSetupOf(job_.proto(), phase);
  options.device = device_;
  options.share = ShareOf(0);
  options.data = data_;
  return options;
}

BatchShare DryRun::ShareOf(int worker) const {
  return {worker, topology().workers, 0, topology().groups,
          job_.proto().cluster().sync_batch_norm()};
}

std::shared_ptr<Device> DryRun::OpenWithoutLimit() const {
  if (for_gpu_) return OpenDryRunDevice(job_.proto(), device_options_, true);
  constexpr double kPlenty = 1e9;
  JobProto job = job_.proto();
  if (job.memory_pool().has_limit_mib()) job.mutable_memory_pool()->set_limit_mib(kPlenty);
  return Locating(job_, [&] { return OpenDevice(job, device_options_); });
}

std::shared_ptr<const PartitionPlan> DryRun::PlanFor(int workers) const {
  if (workers == 1 || AsksForPartitioning(job_.proto()))
    return ChooseSplits(job_.proto().neuralnet(), shapes_, workers, basis_);
  const Split by_samples{.workers = workers, .units = shapes_->net().batch_size()};
  return std::make_shared<const PartitionPlan>(
      shapes_, std::vector(shapes_->units().size(), by_samples), nullptr);
}

DryRun::Built DryRun::Build(int worker, const NoticeCallback& on_notice, bool to_run) const {
  NetSetup setup{{.device = on_host() && !to_run ? OpenDryRunDevice(job_.proto(), device_options_)
                                                 : OpenWithoutLimit(),
                  .on_notice = on_notice}};
  setup.share = ShareOf(worker);
  setup.shard = basis_.shard;
  setup.shard.worker = worker;
  setup.data = data_;
  setup.partitioning = PartitioningOf(job_, topology(), nullptr);
  const size_t before = BytesInUseOn(*setup.device);
  Built built{std::make_unique<Training>(job_, setup, true)};
  built.memory = MeasureWorker(*built.training, before);
  return built;
}

std::vector<size_t> DryRun::PeaksOfProcesses(std::span<const WorkerSummary> workers,
                                             size_t baseline) const {
  const MemoryNeed need(job_.proto(), topology(), shapes_->net(), basis_.slots);
  const auto worker_of = [&](int id) {
    return *std::ranges::lower_bound(workers, id, {}, &WorkerSummary::last);
  };
  std::vector<size_t> peaks(topology().processes);
  for (int process = 0; process < topology().processes; ++process)
    peaks[process] = baseline + need.OfProcess(process, worker_of, on_host(), device_->threads());
  return peaks;
}

int64_t DryRun::CheckEvaluation(NetPhase phase) const {
  if (!Evaluates(job_.proto(), phase)) return 0;
  return Locating(job_, [&] {
    return WithinField("neuralnet", "", [&] {
      const NetProto& net = job_.proto().neuralnet();
      const auto shapes = std::make_shared<const ShapeOnlyNet>(net, OptionsOf(phase),
                                                               shapes_->net().setup().params);
      if (!plan_->by_samples()) ChooseSplits(net, shapes, topology().workers, basis_, plan_.get());
      TrainedSamples::BeforeRunOf(job_).RequireNoneHeldOut(job_, shapes->net());
      return shapes->net().num_samples();
    });
  });
}

WorkerSummary DryRun::EstimateMemory(int worker) const {
  const Footprint footprint = Footprint::OfWorker(*plan_, worker, basis_);
  return {.param_bytes = static_cast<size_t>(footprint.params),
          .activation_bytes = static_cast<size_t>(footprint.Training()),
          .evaluation_bytes = static_cast<size_t>(footprint.Evaluation(basis_)),
          .total_bytes = static_cast<size_t>(footprint.Total(basis_))};
}

PartitionSummary DryRun::Predict(const WorkerSummary& first, bool build) const {
  const HardwareProto& hardware = job_.proto().cluster().hardware();
  PartitionSummary summary{.scaling = PredictScaling(),
                           .bandwidth_gbps = hardware.bandwidth_gbps(),
                           .latency_us = hardware.latency_us(),
                           .gflops = hardware.gflops()};
  const std::vector<Cost> costs = CostModel(basis_, *shapes_).OfStep(*plan_).workers;
  using Kind = std::tuple<double, double, size_t>;
  std::map<Kind, WorkerSummary> known;
  Kind before;
  for (int worker = 0; worker < topology().workers; ++worker) {
    const WorkerSummary estimate = EstimateMemory(worker);
    const Kind kind{costs[worker].flops, costs[worker].bytes_sent, estimate.total_bytes};
    if (worker == 0) known[kind] = first;
    if (!known.contains(kind)) known[kind] = build ? Build(worker).memory : estimate;
    if (std::exchange(before, kind) != kind || worker == 0) {
      WorkerSummary& next = summary.workers.emplace_back(known.at(kind));
      next.first = worker;
      next.flops_per_step = costs[worker].flops;
      next.bytes_per_step = costs[worker].bytes_sent;
    }
    summary.workers.back().last = worker;
  }
  return summary;
}

std::vector<ScalingPoint> DryRun::PredictScaling() const {
  std::vector<int> counts;
  for (int workers = 1; workers < topology().workers; workers *= 2) counts.push_back(workers);
  counts.push_back(topology().workers);
  std::vector<ScalingPoint> points;
  for (const int workers : counts) {
    std::shared_ptr<const PartitionPlan> plan;
    try {
      plan = workers == topology().workers ? plan_ : PlanFor(workers);
    } catch (const FieldError&) {
      continue;  // As where the job has more stages.
    }
    const CostModel::Step step = CostModel(basis_, *shapes_).OfStep(*plan);
    const Milliseconds time(1000 * step.seconds);
    points.push_back({workers, time, points.empty() ? 1 : points.front().step / time,
                      std::ranges::max(step.workers, {}, &Cost::bytes_sent).bytes_sent});
  }
  return points;
}

}  // namespace singa
