#include "job/partitioning.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "core/text.h"
#include "job/reading.h"
#include "net/buckets.h"
#include "net/passes/passes.h"
#include "train/gradient_codec.h"
#include "train/update_recipe.h"

namespace singa {
namespace {

/// The pipeline is then full for four fifths of a step, or more.
constexpr int64_t kMicroBatchesPerStage = 4;

std::set<int> LocationsOf(const JobProto& job) {
  std::set<int> locations;
  ForEachLayer(job.neuralnet(), "", [&](const LayerProto& layer, const std::string&) {
    if (layer.has_location()) locations.insert(layer.location());
  });
  return locations;
}

/// 0 if the job does not say.
int64_t TrainingBatchSizeOf(const JobProto& job) {
  for (const LayerProto& layer : job.neuralnet().layer()) {
    if (IsInput(layer) && InPhase(layer, kTrain) && layer.store_conf().batchsize_size() == 1)
      return layer.store_conf().batchsize(0);
  }
  return 0;
}

/// Empty if there is none.
std::string LayerThatCarriesState(const JobProto& job) {
  std::string name;
  ForEachLayer(job.neuralnet(), "", [&](const LayerProto& layer, const std::string&) {
    if (layer.recurrent_conf().carry_state()) name = layer.name();
  });
  return name;
}

void NoteIdleWorkers(const PartitionPlan& plan, std::vector<std::string>& notices) {
  const std::span<const Outline::Unit> units = plan.outline().units();
  std::vector<std::string> idle;
  for (int worker = 0; worker < plan.workers(); ++worker) {
    bool busy = false;
    for (size_t i = 0; i < units.size() && !busy; ++i)
      busy = !units[i].is_input() && plan.split(i).Runs(worker);
    if (!busy) idle.push_back(std::to_string(worker));
  }
  if (idle.empty()) return;
  notices.push_back(
      fmt::format("no layer runs on worker{} {}; use fewer workers, or more locations",
                  idle.size() > 1 ? "s" : "", ListSome(idle)));
}

/// Names the layer that keeps the stages from working at the same time.
void NoteStalledPipeline(const Job& job, const PartitionPlan& plan,
                         std::vector<std::string>& notices) {
  const std::span<const Outline::Unit> units = plan.outline().units();
  const auto note = [&](size_t unit, const std::string& why) {
    notices.push_back(
        fmt::format("{}: layer \"{}\" {}, so the stages take turns instead of working at once",
                    job.Locate(JoinPath("neuralnet", units[unit].layer->node().origin)),
                    units[unit].name(), why));
  };
  for (size_t i = 0; i < units.size(); ++i) {
    if (!units[i].is_input() && plan.split(i).type != PartitionType::kWhole) {
      note(i, "has no location, and is shared by all the workers");
      return;
    }
  }
  for (const Transfer& transfer : std::views::reverse(plan.transfers())) {
    if (plan.LeadOf(transfer.from.location) == plan.LeadOf(transfer.to.location)) {
      note(transfer.first_reader,
           fmt::format("is on worker {}, which also has an earlier stage", transfer.to.location));
      return;
    }
  }
  if (plan.outline().net().options().micro_batches == 1)
    notices.emplace_back(
        "a step has one micro-batch, so the stages take turns instead of working at once");
}

}  // namespace

bool AsksForPartitioning(const JobProto& job) {
  bool asks = job.neuralnet().auto_partition() || job.neuralnet().partition_dim() != 0;
  ForEachLayer(job.neuralnet(), "", [&](const LayerProto& layer, const std::string&) {
    asks = asks || layer.has_location() ||
           (layer.has_partition_dim() && layer.partition_dim() != 0 && !IsInput(layer));
  });
  return asks;
}

MicroBatches MicroBatchesOf(const JobProto& job) {
  const int64_t batch = TrainingBatchSizeOf(job);
  const std::string carrier = LayerThatCarriesState(job);
  const int64_t stages = std::ssize(LocationsOf(job));
  int64_t count = 1;
  if (job.neuralnet().has_micro_batches()) {
    count = job.neuralnet().micro_batches();
    RequireField(batch % count == 0, "neuralnet.micro_batches",
                 "a batch of {} cannot be cut into {} equal micro-batches; give a divisor of it",
                 batch, count);
    RequireField(count == 1 || carrier.empty(), "neuralnet.micro_batches",
                 "layer \"{}\" carries its state from each row of a batch to that of the next, so "
                 "batches cannot be cut; fill the pipeline with updater.accumulate instead",
                 carrier);
  } else if (stages > 1 && carrier.empty()) {
    // Batch norm needs two samples, and a layer that the stages share needs one for each.
    count = std::max<int64_t>(
        1, std::min(kMicroBatchesPerStage * stages / job.updater().accumulate(), batch / stages));
    while (batch % count != 0) --count;
  }
  if (count == 1 || batch == 0) return {};
  // The net takes this size for every input, which would hide that they disagree.
  for (const LayerProto& layer : job.neuralnet().layer()) {
    if (IsInput(layer) && InPhase(layer, kTrain) &&
        std::ranges::count(layer.store_conf().batchsize(), batch) != 1)
      return {};
  }
  return {count, batch / count};
}

CostBasis CostBasisOf(const JobProto& job, const Topology& topology) {
  constexpr size_t kLong = size_t{1} << 18;
  const HardwareProto& hardware = job.cluster().hardware();
  const int64_t kib = job.cluster().has_bucket_kib() ? job.cluster().bucket_kib() : kHostBucketKib;
  const GradientCodec codec(job.cluster());
  const size_t slots = WithinField(
      "updater", "", [&] { return UpdateRecipe(job.updater(), {.end = 1}).slot_names().size(); });
  return {.bytes_per_second = hardware.bandwidth_gbps() * 1e9 / 8,
          .latency = hardware.latency_us() * 1e-6,
          .flops_per_second = hardware.gflops() * 1e9,
          .memory_limit = job.memory_pool().limit_mib() * (1 << 20),
          .slots = static_cast<int>(slots),
          .servers = topology.servers,
          .bucket_elements = kib * 1024 / int64_t{sizeof(float)},
          .code_ratio = static_cast<double>(codec.EncodedBytes(kLong)) / (kLong * sizeof(float)),
          .sparse = codec.kind() == ClusterProto::kTopK};
}

std::shared_ptr<Partitioning> PartitioningOf(const Job& job, const Topology& topology,
                                             comm::Courier* courier) {
  if (topology.workers == 1 || !AsksForPartitioning(job.proto())) return nullptr;
  return std::make_shared<Partitioning>(
      Partitioning{job.Locating([&] { return CostBasisOf(job.proto(), topology); }), courier});
}

std::vector<std::string> NoticesOnPartitioning(const Job& job, const NeuralNet& train_net) {
  std::vector<std::string> notices;
  if (train_net.options().share.workers == 1 && AsksForPartitioning(job.proto()))
    notices.emplace_back(
        "the job would split its model over the workers of a group, and has only one; give "
        "--workers");
  const std::span<Layer* const> layers = WholeLayersOf(train_net);
  const auto norm = std::ranges::find_if(layers, [](const Layer* layer) {
    return layer->ToProto().type() == kBatchNorm && !layer->ToProto().frozen();
  });
  if (const MicroBatches cut = MicroBatchesOf(job.proto()); cut.count > 1 && norm != layers.end()) {
    notices.push_back(
        fmt::format("{}: layer \"{}\": in a pipeline, batch norm takes its statistics from each "
                    "micro-batch of {}, and not from "
                    "the whole batch of {}; neuralnet.micro_batches sets their number",
                    job.Locate(JoinPath("neuralnet", (*norm)->node().origin)), (*norm)->name(),
                    cut.size, cut.count * cut.size));
  }
  if (const PartitionPlan* const plan = PlanOf(train_net)) {
    NoteIdleWorkers(*plan, notices);
    if (LocationsOf(job.proto()).size() > 1) NoteStalledPipeline(job, *plan, notices);
  }
  return notices;
}

void ForgetPartitioning(JobProto& job) {
  NetProto& net = *job.mutable_neuralnet();
  if (const int64_t count = MicroBatchesOf(job).count; count > 1)
    net.set_micro_batches(static_cast<int32_t>(count));
  net.clear_partition_dim();
  net.clear_auto_partition();
  ForEachLayer(net, "", [](LayerProto& layer, const std::string&) {
    layer.clear_partition_dim();
    layer.clear_location();
  });
}

}  // namespace singa
