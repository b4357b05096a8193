#include "cluster/partition_notices.h"

#include <algorithm>
#include <ranges>

#include "config/partitioning.h"
#include "config/queries.h"
#include "core/check.h"
#include "core/text.h"
#include "net/net_setup.h"
#include "net/partition/footprint.h"
#include "run/net_notices.h"

namespace singa {
namespace {

using Unit = ShapeOnlyNet::Unit;
using Notices = std::vector<std::string>;

/// Whether any layer but an input passes the test, which gets its unit and its split.
template <typename Test>
bool AnyLayer(const PartitionPlan& plan, const Test& test) {
  const std::span<const Unit> units = plan.shapes().units();
  for (size_t i = 0; i < units.size(); ++i) {
    if (!units[i].is_input() && test(units[i], plan.split(i))) return true;
  }
  return false;
}

void NoteIdleWorkers(const JobProto& job, const PartitionPlan& plan, Notices& notices) {
  std::vector<std::string> idle;
  for (int worker = 0; worker < plan.workers(); ++worker) {
    if (!AnyLayer(plan, [&](const Unit&, const Split& split) { return split.Runs(worker); }))
      idle.push_back(std::to_string(worker));
  }
  if (idle.empty()) return;
  const bool chosen = job.neuralnet().auto_partition() && LocationsOf(job).empty();
  notices.push_back(fmt::format(
      "no layer runs on worker{} {}; {}", idle.size() > 1 ? "s" : "", ListSome(idle),
      chosen
          ? "the cost model finds that fastest for cluster.hardware, which may not describe yours"
          : "use fewer workers, or give them layers with partition_dim or location"));
}

/// Says what keeps the stages from working at the same time.
void NoteStalledPipeline(const Job& job, const PartitionPlan& plan, Notices& notices) {
  const auto note = [&](const std::string& why) {
    notices.push_back(why + ", so the stages take turns instead of working at once");
    return true;
  };
  if (AnyLayer(plan, [&](const Unit& unit, const Split& split) {
        return split.type != PartitionType::kWhole &&
               note(About(job, *unit.layer) + " has no location, and is shared by all the workers");
      }))
    return;
  for (const Transfer& transfer : std::views::reverse(plan.transfers())) {
    if (plan.LeadOf(transfer.from.location) != plan.LeadOf(transfer.to.location)) continue;
    note(fmt::format("{} is on worker {}, which also has an earlier stage",
                     About(job, *plan.shapes().units()[transfer.first_reader].layer),
                     transfer.to.location));
    return;
  }
  if (plan.shapes().net().options().micro_batches > 1) return;
  note("batches are not cut into neuralnet.micro_batches");
  notices.back() += "; updater.accumulate can fill the pipeline with whole ones";
}

/// `plan` is null if the workers only share the samples.
void NoteIdleRequests(const Job& job, const PartitionPlan* plan, Notices& notices) {
  const auto note = [&](const std::string& path) {
    const auto within = [&](const Unit& unit, const Split& split) {
      return split.type == PartitionType::kFeatures &&
             JoinPath("neuralnet", unit.layer->state().place.origin).starts_with(path + ".");
    };
    if (plan != nullptr && AnyLayer(*plan, within)) return;
    notices.push_back(
        job.Locate(path + ".partition_dim") +
        ": partition_dim has no effect, as no layer that it applies to can be split by features");
  };
  const NetProto& net = job.proto().neuralnet();
  if (net.partition_dim() == 1 && !net.auto_partition()) note("neuralnet");
  ForEachTrainingLayer(net, "neuralnet", [&](const LayerProto& layer, const std::string& path) {
    if (layer.layer_size() > 0 && layer.partition_dim() == 1) note(path);
  });
}

}  // namespace

Notices NoticesOnPartitioning(const Job& job, const NeuralNet& train_net) {
  Notices notices;
  const bool alone = train_net.setup().share.workers == 1;
  if (alone && AsksForPartitioning(job.proto()))
    notices.emplace_back(
        "the job would split its model over the workers of a group, and has only one; give "
        "--workers");
  const std::span<Layer* const> layers = WholeLayersOf(train_net);
  const auto norm = std::ranges::find_if(
      layers, [](const Layer* layer) { return NormalizesBatches(layer->ToProto()); });
  if (const MicroBatches cut = MicroBatchesOf(job.proto()); cut.count > 1 && norm != layers.end()) {
    notices.push_back(fmt::format(
        "{}: batch norm takes its statistics from each micro-batch of {}, and not from the "
        "whole batch of {}; neuralnet.micro_batches sets their number",
        About(job, **norm), cut.size, cut.count * cut.size));
  }
  const PartitionPlan* const plan = PlanOf(train_net);
  if (!alone) NoteIdleRequests(job, plan, notices);
  if (plan == nullptr) return notices;
  NoteIdleWorkers(job.proto(), *plan, notices);
  if (LocationsOf(job.proto()).size() > 1) NoteStalledPipeline(job, *plan, notices);
  return notices;
}

std::string AdviceOnMemory(const JobProto& job, const PartitionPlan* plan, int worker) {
  std::string advice;
  double most = 0;
  if (plan != nullptr) {
    AnyLayer(*plan, [&](const Unit& unit, const Split& split) {
      Footprint footprint = Footprint::OfLayer(plan->shapes(), unit, split, worker);
      for (const Param* param : unit.params)
        footprint += Footprint::OfParam(param->owner(), split.OfParam(*param), worker, {});
      if (footprint.params + footprint.kept <= most) return false;
      most = footprint.params + footprint.kept;
      advice = fmt::format("its largest layer is \"{}\"; ", unit.name());
      return false;
    });
  }
  if (!job.neuralnet().recompute() && HasResidualBlocks(job.neuralnet()))
    advice += "set neuralnet.recompute, or ";
  return advice + (job.neuralnet().auto_partition()
                       ? "use more workers, a smaller batchsize with updater.accumulate, or a "
                         "higher memory_pool.limit_mib"
                       : "split the model over several workers with neuralnet.auto_partition, use "
                         "a smaller batchsize "
                         "with updater.accumulate, or raise memory_pool.limit_mib");
}

}  // namespace singa
