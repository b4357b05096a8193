#include "core/check.h"

#include <algorithm>
#include <map>

#include "job/model_file.h"
#include "job/partitioning.h"
#include "job/placement.h"
#include "job/training.h"
#include "net/param_store.h"
#include "net/partition/choose_splits.h"
#include "net/partition/drawing.h"
#include "singa/job/inspect.h"
#include "train/pipeline.h"

namespace singa {
namespace {

bool IsAdded(const Layer& layer) { return layer.type() == kConversionType; }

LayerSummary Summarize(const Layer& layer) {
  LayerSummary summary{.name = layer.name(), .type = layer.type(), .flops = layer.flops()};
  for (const Layer* source : layer.srclayers()) {
    summary.sources.push_back((IsAdded(*source) ? source->srclayers().front() : source)->name());
  }
  for (size_t i = 0; i < layer.num_outputs(); ++i) summary.outputs.push_back(layer.shape(i));
  for (const Param* param : layer.GetParams()) {
    if (!param->spec().statistic) summary.params += param->shape().elements();
  }
  return summary;
}

std::vector<LayerSummary> SummarizeLayers(const PartitionPlan& plan) {
  std::vector<LayerSummary> layers;
  for (size_t i = 0; i < plan.outline().units().size(); ++i) {
    const Outline::Unit& unit = plan.outline().units()[i];
    std::vector<const Layer*> family = unit.sublayers;
    family.push_back(unit.layer);
    for (const Layer* layer : family) {
      layers.push_back(Summarize(*layer));
      if (plan.workers() > 1 && !unit.is_input()) layers.back().split = plan.split(i).ToString();
    }
  }
  return layers;
}

WorkerSummary MemoryOf(const Training& training) {
  const NeuralNet& net = *training.train_net;
  WorkerSummary summary{.param_bytes = net.options().params->bytes(),
                        .activation_bytes = net.arena_bytes() * Pipeline::DepthOf(net)};
  for (const auto& entry : training.worker.updater().state())
    summary.param_bytes += entry.second.bytes();
  for (const auto& evaluation : {training.validation_net, training.test_net}) {
    if (evaluation) summary.evaluation_bytes += evaluation->arena_bytes();
  }
  return summary;
}

size_t TotalOf(const WorkerSummary& worker) {
  return worker.param_bytes + worker.activation_bytes + worker.evaluation_bytes;
}

/// A job as it would start on this machine, with one of its workers at a time.
class Rehearsal {
 public:
  Rehearsal(const Job& job, const DeviceOptions& device, const ClusterOptions& cluster)
      : job_(job), data_(CatalogOf(job)) {
    const LocalDevices devices(job, device);
    const Seat seat = devices.seat();
    placement_ = Place(job, cluster, {}, {&seat, 1});
    device_ = devices.For(topology(), std::vector(topology().processes, seat), 0).front();
    first_device_ = OpenDevice();
    device_.on_notice = nullptr;
    job.Locating([&] {
      basis_ = CostBasisOf(job.proto(), topology());
      NetOptions options = NetOptionsOf(job.proto(), NetPhase::kTrain);
      options.device = first_device_;
      options.share = ShareOf(0);
      options.data = data_;
      WithinField("neuralnet", "", [&] {
        outline_ = std::make_shared<const Outline>(job.proto().neuralnet(), options, nullptr);
        plan_ = PlanFor(topology().workers);
      });
    });
  }

  const Placement& placement() const { return placement_; }
  const Topology& topology() const { return placement_.topology; }
  const PartitionPlan& plan() const { return *plan_; }

  Training Build(int worker, const NoticeCallback& on_notice = {}) const {
    return {job_,
            {.device = worker == 0 ? first_device_ : OpenDevice(),
             .share = ShareOf(worker),
             .on_notice = on_notice,
             .data = data_,
             .partitioning = PartitioningOf(job_, topology(), nullptr)},
            true};
  }

  /// `first` is what worker 0 needs. Of workers that cost alike, only one is built.
  PartitionSummary Predict(const WorkerSummary& first) const {
    const HardwareProto& hardware = job_.proto().cluster().hardware();
    PartitionSummary summary{.micro_batches = outline_->net().options().micro_batches,
                             .scaling = PredictScaling(),
                             .bandwidth_gbps = hardware.bandwidth_gbps(),
                             .latency_us = hardware.latency_us(),
                             .gflops = hardware.gflops()};
    const std::vector<Cost> costs = CostModel(basis_, *outline_).OfStep(*plan_).workers;
    const auto kind_of = [&](int worker) {
      return std::tuple(costs[worker].flops, costs[worker].bytes_sent, costs[worker].memory);
    };
    std::map<decltype(kind_of(0)), WorkerSummary> built = {{kind_of(0), first}};
    for (int worker = 0; worker < topology().workers; ++worker) {
      if (worker == 0 || kind_of(worker) != kind_of(worker - 1)) {
        if (!built.contains(kind_of(worker))) built[kind_of(worker)] = MemoryOf(Build(worker));
        WorkerSummary& next = summary.workers.emplace_back(built.at(kind_of(worker)));
        next.first = worker;
        next.flops_per_step = costs[worker].flops;
        next.bytes_per_step = costs[worker].bytes_sent;
      }
      summary.workers.back().last = worker;
    }
    return summary;
  }

 private:
  std::shared_ptr<Device> OpenDevice() const {
    return job_.Locating([&] { return singa::OpenDevice(job_.proto(), device_); });
  }

  BatchShare ShareOf(int worker) const {
    return {worker, topology().workers, 0, topology().groups,
            job_.proto().cluster().sync_batch_norm()};
  }

  std::shared_ptr<const PartitionPlan> PlanFor(int workers) const {
    if (workers == 1 || AsksForPartitioning(job_.proto()))
      return ChooseSplits(job_.proto().neuralnet(), outline_, workers, basis_);
    const Split by_samples{.workers = workers, .units = outline_->net().batch_size()};
    return std::make_shared<const PartitionPlan>(
        outline_, std::vector(outline_->units().size(), by_samples), nullptr);
  }

  std::vector<ScalingPoint> PredictScaling() const {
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
      const double step_ms = 1000 * step.seconds;
      points.push_back({workers, step_ms, points.empty() ? 1 : points.front().step_ms / step_ms,
                        std::ranges::max(step.workers, {}, &Cost::bytes_sent).bytes_sent});
    }
    return points;
  }

  const Job& job_;
  const std::shared_ptr<DataCatalog> data_;
  Placement placement_;
  DeviceOptions device_;
  std::shared_ptr<Device> first_device_;
  CostBasis basis_;
  std::shared_ptr<const Outline> outline_;
  std::shared_ptr<const PartitionPlan> plan_;
};

void RequireInterface(const Job& job, const Topology& topology) {
  const ClusterProto& written = job.proto().cluster();
  if (!written.tcp() || !written.has_interface() || topology.processes == 1) return;
  job.Locating([&] {
    WithinField("cluster.interface", "", [&] { comm::InterfaceAddress(written.interface()); });
  });
}

/// Fills in all but the partition, and returns what that worker needs.
WorkerSummary CheckFirstWorker(const Job& job, const Rehearsal& rehearsal, JobSummary& summary) {
  const NoticeCallback note = [&](const std::string& notice) { summary.notices.push_back(notice); };
  const Training training = rehearsal.Build(0, note);
  NeuralNet& net = *training.train_net;
  RequireFit(job, rehearsal.topology(), training.worker);
  RequireLength(job, training.worker);
  job.Locating([&] { StartModelFile(job.proto(), net); });
  std::ranges::for_each(training.notices, note);
  LoadFirstWeights(job, net, note);

  summary.device = training.device->description();
  summary.device_name = training.device->name();
  summary.params = training.CountTrainable();
  summary.flops_per_step = CountFlops(rehearsal.plan().outline().net());
  summary.train_steps = training.worker.steps().end;
  summary.train_samples = net.num_samples();
  summary.validation_samples = training.validation_net ? training.validation_net->num_samples() : 0;
  summary.test_samples = training.test_net ? training.test_net->num_samples() : 0;

  WorkerSummary memory = MemoryOf(training);
  if (HasUserLayers(net) && PlanOf(net) == nullptr) {
    TryPasses(job, net);
    memory.activation_bytes += net.temporary_bytes();
  } else if (HasUserLayers(net) && !TryPassesAlone(job, net)) {
    note("there is no room on one device to try the job's own layers");
  }
  return memory;
}

}  // namespace

JobSummary CheckJob(const Job& job, const DeviceOptions& device, const ClusterOptions& cluster) {
  const Rehearsal rehearsal(job, device, cluster);
  RequireInterface(job, rehearsal.topology());
  JobSummary summary{.cluster = rehearsal.topology().ToString(),
                     .layers = SummarizeLayers(rehearsal.plan()),
                     .notices = job.notices()};
  std::ranges::copy(rehearsal.placement().notices, std::back_inserter(summary.notices));
  WorkerSummary most = CheckFirstWorker(job, rehearsal, summary);
  if (rehearsal.topology().workers > 1) {
    summary.partition = rehearsal.Predict(most);
    most = std::ranges::max(summary.partition.workers, {}, TotalOf);
  }
  summary.param_bytes = most.param_bytes;
  summary.activation_bytes = most.activation_bytes;
  summary.evaluation_bytes = most.evaluation_bytes;
  return summary;
}

std::string DrawJob(const Job& job, const DeviceOptions& device, const ClusterOptions& cluster) {
  return DrawPlan(Rehearsal(job, device, cluster).plan());
}

}  // namespace singa
