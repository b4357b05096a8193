#pragma once

#include <memory>

#include "cluster/placement.h"
#include "net/net_setup.h"
#include "net/partition/cost.h"
#include "run/training.h"
#include "singa/job/inspect.h"

namespace singa {

/// A job as it would start on this machine, but with one worker at a time and no limit on memory.
/// Every call throws InputError for what would keep it from starting.
class DryRun {
 public:
  /// One worker with all its nets.
  struct Built {
    std::unique_ptr<Training> training;
    WorkerSummary memory;
  };

  /// The job must outlive this. With `for_gpu`, the nets are built as on a GPU, but without one.
  DryRun(const Job& job, const DeviceOptions& device, const ClusterOptions& cluster,
         bool for_gpu = false);

  const Device& device() const { return *device_; }
  bool on_host() const { return !device_->asynchronous(); }
  bool for_gpu() const { return for_gpu_; }
  const Placement& placement() const { return placement_; }
  const Topology& topology() const { return placement_.topology; }
  const PartitionPlan& plan() const { return *plan_; }

  /// Whether a worker would take so much of this device's memory that it should not be built.
  bool too_large() const { return too_large_; }
  /// On the CPU, its large tensors get no memory unless it is `to_run`.
  Built Build(int worker, const NoticeCallback& on_notice = {}, bool to_run = false) const;
  /// Instead, checks the nets of that evaluation as shapes alone. Returns its number of samples.
  int64_t CheckEvaluation(NetPhase phase) const;
  WorkerSummary EstimateMemory(int worker) const;

  /// `first` is what worker 0 needs. Of workers that are alike, only one is built, and without
  /// `build` none is.
  PartitionSummary Predict(const WorkerSummary& first, bool build) const;
  /// The most host memory that each process takes, given the workers of a group in their order, and
  /// BaselineBytes.
  std::vector<size_t> PeaksOfProcesses(std::span<const WorkerSummary> workers,
                                       size_t baseline) const;

 private:
  NetSetup OptionsOf(NetPhase phase) const;
  BatchShare ShareOf(int worker) const;
  std::shared_ptr<Device> OpenWithoutLimit() const;
  std::shared_ptr<const PartitionPlan> PlanFor(int workers) const;
  std::vector<ScalingPoint> PredictScaling() const;

  const Job& job_;
  const bool for_gpu_;
  const std::shared_ptr<DataCatalog> data_;
  Placement placement_;
  DeviceOptions device_options_;
  std::shared_ptr<Device> device_;
  CostBasis basis_;
  std::shared_ptr<const ShapeOnlyNet> shapes_;
  std::shared_ptr<const PartitionPlan> plan_;
  bool too_large_ = false;
};

}  // namespace singa
