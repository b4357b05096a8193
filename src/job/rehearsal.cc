#include "job/rehearsal.h"

#include <algorithm>
#include <map>

#include "core/check.h"
#include "job/job_origin.h"
#include "job/memory_need.h"
#include "job/open_device.h"
#include "job/partitioning.h"
#include "job/queries.h"
#include "net/net_setup.h"
#include "net/partition/choose_splits.h"
#include "net/partition/footprint.h"

namespace singa {

Rehearsal::Rehearsal(const Job& job, const DeviceOptions& device, const ClusterOptions& cluster)
    : job_(job), data_(CatalogOf(job, {}, cluster.overcommit)) {
  const LocalDevices devices(job, device);
  const Seat seat = devices.seat();
  placement_ = Place(job, cluster, {}, {&seat, 1});
  device_options_ = devices.For(topology(), std::vector(topology().processes, seat), 0).front();
  device_ = OpenWithoutLimit();
  device_options_.on_notice = nullptr;
  Locating(job, [&] {
    basis_ = CostBasisOf(job.proto(), topology());
    const NetSetup options = OptionsOf(NetPhase::kTrain);
    WithinField("neuralnet", "", [&] {
      outline_ = std::make_shared<const Outline>(job.proto().neuralnet(), options, nullptr);
      plan_ = PlanFor(topology().workers);
    });
  });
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

NetSetup Rehearsal::OptionsOf(NetPhase phase) const {
  NetSetup options = NetSetupOf(job_.proto(), phase);
  options.device = device_;
  options.share = ShareOf(0);
  options.data = data_;
  return options;
}

BatchShare Rehearsal::ShareOf(int worker) const {
  return {worker, topology().workers, 0, topology().groups,
          job_.proto().cluster().sync_batch_norm()};
}

std::shared_ptr<Device> Rehearsal::OpenWithoutLimit() const {
  constexpr double kPlenty = 1e9;
  JobProto job = job_.proto();
  if (job.memory_pool().has_limit_mib()) job.mutable_memory_pool()->set_limit_mib(kPlenty);
  return Locating(job_, [&] { return OpenDevice(job, device_options_); });
}

std::shared_ptr<const PartitionPlan> Rehearsal::PlanFor(int workers) const {
  if (workers == 1 || AsksForPartitioning(job_.proto()))
    return ChooseSplits(job_.proto().neuralnet(), outline_, workers, basis_);
  const Split by_samples{.workers = workers, .units = outline_->net().batch_size()};
  return std::make_shared<const PartitionPlan>(
      outline_, std::vector(outline_->units().size(), by_samples), nullptr);
}

Rehearsal::Built Rehearsal::Build(int worker, const NoticeCallback& on_notice, bool to_run) const {
  NetSetup seat{{.device = on_host() && !to_run ? OpenDryRunDevice(job_.proto(), device_options_)
                                                : OpenWithoutLimit(),
                 .on_notice = on_notice}};
  seat.share = ShareOf(worker);
  seat.data = data_;
  seat.partitioning = PartitioningOf(job_, topology(), nullptr);
  const size_t before = BytesInUseOn(*seat.device);
  Built built{std::make_unique<Training>(job_, seat, true)};
  built.memory = MeasureWorker(*built.training, before);
  return built;
}

std::vector<size_t> Rehearsal::PeaksOfProcesses(std::span<const WorkerSummary> workers,
                                                size_t baseline) const {
  const MemoryNeed need(job_.proto(), topology(), outline_->net(), basis_.slots);
  const auto worker_of = [&](int id) {
    return *std::ranges::lower_bound(workers, id, {}, &WorkerSummary::last);
  };
  std::vector<size_t> peaks(topology().processes);
  for (int process = 0; process < topology().processes; ++process)
    peaks[process] = baseline + need.OfProcess(process, worker_of, on_host(), device_->threads());
  return peaks;
}

int64_t Rehearsal::OutlineEvaluation(NetPhase phase) const {
  if (!Evaluates(job_.proto(), phase)) return 0;
  return Locating(job_, [&] {
    return WithinField("neuralnet", "", [&] {
      const NetProto& net = job_.proto().neuralnet();
      const auto outline =
          std::make_shared<const Outline>(net, OptionsOf(phase), outline_->net().setup().params);
      if (!plan_->by_samples()) ChooseSplits(net, outline, topology().workers, basis_, plan_.get());
      return outline->net().num_samples();
    });
  });
}

WorkerSummary Rehearsal::EstimateMemory(int worker) const {
  const Footprint footprint = Footprint::OfWorker(*plan_, worker, basis_);
  return {.param_bytes = static_cast<size_t>(footprint.params),
          .activation_bytes = static_cast<size_t>(footprint.Training()),
          .evaluation_bytes = static_cast<size_t>(footprint.Evaluation(basis_)),
          .total_bytes = static_cast<size_t>(footprint.Total(basis_))};
}

PartitionSummary Rehearsal::Predict(const WorkerSummary& first, bool build) const {
  const HardwareProto& hardware = job_.proto().cluster().hardware();
  PartitionSummary summary{.scaling = PredictScaling(),
                           .bandwidth_gbps = hardware.bandwidth_gbps(),
                           .latency_us = hardware.latency_us(),
                           .gflops = hardware.gflops()};
  const std::vector<Cost> costs = CostModel(basis_, *outline_).OfStep(*plan_).workers;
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

std::vector<ScalingPoint> Rehearsal::PredictScaling() const {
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
    const CostModel::Step step = CostModel(basis_, *outline_).OfStep(*plan);
    const Milliseconds time(1000 * step.seconds);
    points.push_back({workers, time, points.empty() ? 1 : points.front().step / time,
                      std::ranges::max(step.workers, {}, &Cost::bytes_sent).bytes_sent});
  }
  return points;
}

}  // namespace singa
