#include "cli/partition.h"

#include <fmt/format.h>

namespace singa::cli {
namespace {

using Rows = std::vector<std::vector<std::string>>;

std::string InMebibytes(size_t bytes) { return fmt::format("{:.1f} MiB", Mebibytes(bytes)); }

void PrintWorkers(const std::vector<WorkerSummary>& workers) {
  constexpr size_t kMostRows = 32;
  Rows rows = {{"Worker", "Parameters and updater", "Activations", "Evaluation", "In all",
                "Work per step", "Sends per step"}};
  for (size_t i = 0; i < std::min(workers.size(), kMostRows); ++i) {
    const WorkerSummary& worker = workers[i];
    rows.push_back({worker.first == worker.last ? std::to_string(worker.first)
                                                : fmt::format("{}-{}", worker.first, worker.last),
                    InMebibytes(worker.param_bytes), InMebibytes(worker.activation_bytes),
                    InMebibytes(worker.evaluation_bytes), InMebibytes(worker.total_bytes),
                    FormatLarge(worker.flops_per_step) + "FLOP",
                    FormatLarge(worker.bytes_per_step) + "B"});
  }
  PrintTable(rows, 1);
  if (workers.size() > kMostRows)
    fmt::print("(--json has the workers from {} on)\n", workers[kMostRows].first);
}

}  // namespace

Json ToJson(const PartitionSummary& partition) {
  Json json = {{"hardware",
                {{"bandwidth_gbps", partition.bandwidth_gbps},
                 {"latency_us", partition.latency_us},
                 {"gflops", partition.gflops}}}};
  for (const WorkerSummary& worker : partition.workers) {
    json["workers"].push_back({{"first", worker.first},
                               {"last", worker.last},
                               {"memory_bytes",
                                {{"params", worker.param_bytes},
                                 {"activations", worker.activation_bytes},
                                 {"evaluation", worker.evaluation_bytes},
                                 {"total", worker.total_bytes}}},
                               {"flops_per_step", worker.flops_per_step},
                               {"predicted_bytes_per_step", worker.bytes_per_step}});
  }
  for (const ScalingPoint& point : partition.scaling) {
    json["predicted_scaling"].push_back({{"workers", point.workers},
                                         {"ms_per_step", point.step.count()},
                                         {"speedup", point.speedup},
                                         {"bytes_per_step", point.bytes_per_step}});
  }
  return json;
}

void Print(const PartitionSummary& partition) {
  fmt::print("\n");
  PrintWorkers(partition.workers);
  fmt::print(
      "\nPrediction, not a measurement, for {:g} Gbit/s, {:g} us per message and {:g} GFLOP/s per "
      "worker:\n",
      partition.bandwidth_gbps, partition.latency_us, partition.gflops);
  Rows rows = {{"Workers", "ms per step", "Speed-up", "Most that one sends"}};
  for (const ScalingPoint& point : partition.scaling) {
    rows.push_back({std::to_string(point.workers), fmt::format("{:.3f}", point.step.count()),
                    fmt::format("{:.2f}", point.speedup), FormatLarge(point.bytes_per_step) + "B"});
  }
  PrintTable(rows, 0);
}

}  // namespace singa::cli
