#include "config/partitioning.h"

#include <algorithm>
#include <cmath>

#include "config/job_origin.h"
#include "config/queries.h"
#include "config/shard_request_of.h"
#include "net/buckets.h"
#include "net/layer_registry.h"
#include "net/passes/passes.h"
#include "train/exchange/gradient_codec.h"
#include "train/update/update_recipe.h"

namespace singa {
namespace {

/// The pipeline is then full for four fifths of a step, or more.
constexpr int64_t kMicroBatchesPerStage = 4;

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
  ForEachTrainingLayer(job.neuralnet(), "", [&](const LayerProto& layer, const std::string&) {
    if (layer.recurrent_conf().carry_state()) name = layer.name();
  });
  return name;
}

/// How many training batches the nets that evaluate are as large as, with those for the last batch.
double EvaluationRatioOf(const JobProto& job) {
  const MicroBatches cut = MicroBatchesOf(job);
  const auto trained =
      static_cast<double>(std::max<int64_t>(1, cut.size > 0 ? cut.size : TrainingBatchSizeOf(job)));
  double ratio = 0;
  for (const NetPhase phase : {NetPhase::kValidation, NetPhase::kTest}) {
    const PhaseFilter in_phase(job.neuralnet(), phase);
    const auto& layers = job.neuralnet().layer();
    const auto input = std::ranges::find_if(layers, [&](const LayerProto& layer) {
      return IsInput(layer) && layer.store_conf().batchsize_size() == 1 && in_phase(layer);
    });
    if (Evaluates(job, phase) && input != layers.end())
      ratio += 2 * std::max(1.0, input->store_conf().batchsize(0) / trained);
  }
  return ratio;
}

}  // namespace

std::set<int> LocationsOf(const JobProto& job) {
  std::set<int> locations;
  ForEachTrainingLayer(job.neuralnet(), "", [&](const LayerProto& layer, const std::string&) {
    if (layer.has_location() && !IsOutput(layer)) locations.insert(layer.location());
  });
  return locations;
}

bool AsksForPartitioning(const JobProto& job) {
  bool asks = job.neuralnet().auto_partition() || job.neuralnet().partition_dim() != 0;
  ForEachTrainingLayer(job.neuralnet(), "", [&](const LayerProto& layer, const std::string&) {
    asks = asks || (layer.has_partition_dim() && layer.partition_dim() != 0 && !IsInput(layer) &&
                    !IsOutput(layer));
  });
  return asks || !LocationsOf(job).empty();
}

bool NormalizesBatches(const LayerProto& layer) {
  return BuiltinKindOf(layer).normalizes_batches && !layer.frozen();
}

size_t MemoryLimitOf(const JobProto& job) {
  return static_cast<size_t>(std::ceil(job.memory_pool().limit_mib() * (1 << 20)));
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
          .memory_limit = static_cast<double>(MemoryLimitOf(job)),
          .evaluation_ratio = EvaluationRatioOf(job),
          .slots = static_cast<int>(slots),
          .servers = topology.servers,
          .bucket_elements = kib * 1024 / int64_t{sizeof(float)},
          .code_ratio = static_cast<double>(codec.EncodedBytes(kLong)) / (kLong * sizeof(float)),
          .sparse = codec.kind() == ClusterProto::kTopK,
          .shard = ShardRequestOf(job, topology, 0)};
}

std::shared_ptr<Partitioning> PartitioningOf(const Job& job, const Topology& topology,
                                             comm::BlobChannel* blob_channel) {
  if (topology.workers == 1 || !AsksForPartitioning(job.proto())) return nullptr;
  return std::make_shared<Partitioning>(Partitioning{
      Locating(job, [&] { return CostBasisOf(job.proto(), topology); }), blob_channel});
}

void ForgetPartitioning(JobProto& job) {
  NetProto& net = *job.mutable_neuralnet();
  const int64_t count = MicroBatchesOf(job).count;
  net.clear_micro_batches();
  ForEachTrainingLayer(net, "", [&](const LayerProto& layer, const std::string&) {
    if (count > 1 && NormalizesBatches(layer)) net.set_micro_batches(static_cast<int32_t>(count));
  });
  net.clear_partition_dim();
  net.clear_auto_partition();
  ForEachLayer(net, "", [](LayerProto& layer, const std::string&) {
    layer.clear_partition_dim();
    layer.clear_location();
  });
}

}  // namespace singa
