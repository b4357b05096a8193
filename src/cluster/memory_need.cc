#include "cluster/memory_need.h"

#include <algorithm>
#include <map>

#include "config/job_origin.h"
#include "config/partitioning.h"
#include "core/check.h"
#include "core/dry_run_pool.h"
#include "core/system/peak_memory.h"
#include "core/system/resource_limits.h"
#include "core/text.h"
#include "net/layer_state.h"
#include "net/param_store.h"
#include "net/partition/footprint.h"
#include "net/partition/plan.h"
#include "singa/job.pb.h"
#include "train/update/update_parts.h"

namespace singa {
namespace {

constexpr size_t kMiB = size_t{1} << 20;
/// The code that only training runs, and the buffers through which it saves.
constexpr size_t kProcessBytes = 2 * kMiB;
/// A computing thread's stack and packing buffers.
constexpr size_t kThreadBytes = kMiB / 2;
/// What one of several workers has beside its tensors: its loaders, and frames on their way.
constexpr size_t kPeerBytes = 8 * kMiB;

/// Whether the job fits this machine by a wide margin even if each party held the whole net.
bool FitsEasily(const Job& job, const Topology& topology, const std::shared_ptr<Device>& device,
                const std::shared_ptr<DataCatalog>& data) {
  const double whole = Locating(job, [&] {
    NetSetup options = NetSetupOf(job.proto(), NetPhase::kTrain);
    options.device = device;
    options.data = data;
    const CostBasis basis = CostBasisOf(job.proto(), topology);
    return WithinField("neuralnet", "", [&] {
      const auto shapes =
          std::make_shared<const ShapeOnlyNet>(job.proto().neuralnet(), options, nullptr);
      const Split alone{.workers = 1, .units = shapes->net().batch_size()};
      const PartitionPlan plan(shapes, std::vector(shapes->units().size(), alone), nullptr);
      return Footprint::OfWorker(plan, 0, basis).Total(basis) *
             static_cast<double>(options.micro_batches);
    });
  });
  const int parties =
      topology.groups * topology.workers + topology.server_groups * topology.servers;
  // The data for evaluation is yet to be read.
  constexpr double kMargin = 4;
  return kMargin * parties * (whole + static_cast<double>(BaselineBytes())) <=
         static_cast<double>(UsableMemoryBytes());
}

}  // namespace

size_t BytesInUseOn(const Device& device) {
  if (const DryRunPool* const dry = DryRunPool::Of(device)) return dry->in_use();
  const auto* const pool = dynamic_cast<const CachingMemPool*>(&device.pool());
  return pool != nullptr ? pool->stats().in_use : 0;
}

WorkerSummary MeasureWorker(const Training& training, size_t before) {
  WorkerSummary memory;
  memory.param_bytes = training.train_net->setup().params->bytes();
  for (const auto& entry : training.worker.updater().state())
    memory.param_bytes += entry.second.bytes();
  memory.activation_bytes = training.train_net->arena_bytes();
  if (const PartitionPlan* const plan = PlanOf(*training.train_net))
    memory.activation_bytes *= plan->DepthOf(training.worker.worker_id());
  for (const auto& evaluation : {training.validation_net, training.test_net}) {
    if (evaluation) memory.evaluation_bytes += evaluation->arena_bytes();
  }
  memory.total_bytes =
      std::max(BytesInUseOn(*training.device) - before,
               memory.param_bytes + memory.activation_bytes + memory.evaluation_bytes);
  return memory;
}

MemoryNeed::MemoryNeed(const JobProto& job, const Topology& topology, const NeuralNet& net,
                       int slots)
    : topology_(topology),
      keeps_residuals_(!topology.lone() && job.cluster().compression() == ClusterProto::kTopK),
      slots_(slots) {
  for (const Param* param : net.setup().params->whole().params()) {
    const size_t bytes = param->shape().elements() * sizeof(float);
    if (param->trainable()) trainable_bytes_ += bytes;
    if (!net.setup().params->IsStored(param->name()))
      largest_bytes_ = std::max(largest_bytes_, bytes);
  }
}

/// A step sends a gradient. A checkpoint fetches the values and the updater's state, of which about
/// half is on its way at once.
size_t MemoryNeed::InFlight(size_t values) const {
  return std::max(values, (1 + slots_) * values / 2);
}

/// A server has its share of the values and of the updater's state, and with several groups of
/// servers the values that they last agreed on. Most of each remote worker's gradient waits there.
size_t MemoryNeed::OfServer(const Address& server) const {
  const size_t share = trainable_bytes_ / topology_.servers;
  size_t bytes = (slots_ + (topology_.server_groups > 1 ? 2 : 1)) * share;
  for (int group = 0; group < topology_.groups; ++group) {
    if (topology_.ServerGroupOf(group) != server.group) continue;
    for (const Address& worker : topology_.WorkersOf(group)) {
      if (topology_.ProcessOf(worker) != topology_.ProcessOf(server)) bytes += share * 3 / 4;
    }
  }
  return bytes;
}

size_t MemoryNeed::OfProcess(int process, const std::function<WorkerSummary(int)>& worker_of,
                             bool on_host, int threads) const {
  size_t bytes = kProcessBytes;
  size_t drawing = 0;
  const std::vector<Address> workers = topology_.In(process, Entity::kWorker);
  for (const Address& address : workers) {
    const WorkerSummary worker = worker_of(address.id);
    const size_t values = std::min(trainable_bytes_, worker.param_bytes / (2 + slots_));
    size_t own = worker.total_bytes - (address.group > 0 ? worker.evaluation_bytes : 0);
    if (topology_.shares_values && address != workers.front()) own -= values;
    if (!on_host) own = 0;
    // A parameter's first values are drawn on the host, before the updater and the arena exist.
    const size_t first = (on_host ? worker.param_bytes - slots_ * values : 0) +
                         std::min(largest_bytes_, worker.param_bytes);
    drawing = std::max(drawing, bytes + first);
    bytes += own + threads * kThreadBytes + (topology_.lone() ? 0 : kPeerBytes);
    if (keeps_residuals_) bytes += values;
    if (topology_.has_servers()) bytes += InFlight(values);
  }
  for (const Address& server : topology_.In(process, Entity::kServer)) bytes += OfServer(server);
  return std::max(bytes, drawing);
}

size_t BaselineBytes() {
  // What is mapped beyond the program's code is data, such as an LMDB, which need not stay.
  constexpr size_t kMostCodeBytes = 64 * kMiB;
  return OwnRssBytes() + std::min(MappedRssBytes(), kMostCodeBytes);
}

size_t PeakByDryRun(const Job& job, const Topology& topology, int process,
                    std::span<const NetSetup> workers, bool evaluate) {
  const NetSetup& first = workers.front();
  if (FitsEasily(job, topology, first.device, first.data)) return 0;
  std::map<int, WorkerSummary> by_id;
  size_t baseline = 0;
  const auto dry_run = [&](NetSetup options) {
    options.partitioning = PartitioningOf(job, topology, nullptr);
    const Training training(job, options, evaluate && options.share.group == 0);
    by_id[options.share.worker] = MeasureWorker(training);
    baseline = std::max(baseline, BaselineBytes());
    return MemoryNeed(job.proto(), topology, *training.train_net,
                      static_cast<int>(training.worker.updater().parts().slots().size()));
  };
  const MemoryNeed need = dry_run(first);
  for (const NetSetup& other : workers) {
    if (by_id.contains(other.share.worker)) continue;
    if (AsksForPartitioning(job.proto())) {
      dry_run(other);
    } else {
      by_id[other.share.worker] = by_id.at(first.share.worker);
    }
  }
  const auto worker_of = [&](int id) { return by_id.at(id); };
  return baseline + need.OfProcess(process, worker_of, true, first.device->threads());
}

std::string ShortageOf(size_t bytes) {
  const size_t limit = UsableMemoryBytes();
  if (bytes <= limit) return "";
  return fmt::format(
      "the job needs {} of memory, and {} {}; use a smaller batch with updater.accumulate, a "
      "smaller net or more machines, or try all the same with --overcommit",
      FormatBytes(bytes),
      limit < PhysicalMemoryBytes() ? "its container allows" : "this machine has",
      FormatBytes(limit));
}

}  // namespace singa
