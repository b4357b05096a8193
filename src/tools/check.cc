#include "core/check.h"

#include <algorithm>

#include "cluster/memory_need.h"
#include "cluster/partition_notices.h"
#include "config/job_origin.h"
#include "config/partitioning.h"
#include "core/system/peak_memory.h"
#include "core/system/resource_limits.h"
#include "core/text.h"
#include "data/format.h"
#include "data/user_data.h"
#include "net/input/input_layer.h"
#include "net/partition/drawing.h"
#include "run/try_passes.h"
#include "tools/dry_run.h"
#include "train/run_length.h"
#include "weights/model_file.h"

namespace singa {
namespace {

LayerSummary Summarize(const Layer& layer) {
  LayerSummary summary{.name = layer.name(), .type = layer.type(), .flops = layer.flops()};
  for (size_t i = 0; i < layer.srclayers().size(); ++i)
    summary.sources.push_back(layer.srclayers()[i]->name());
  for (size_t i = 0; i < layer.num_outputs(); ++i) summary.outputs.push_back(layer.shape(i));
  for (const Param* param : layer.GetParams()) {
    if (!param->spec().statistic) summary.params += param->shape().elements();
  }
  return summary;
}

std::vector<LayerSummary> SummarizeLayers(const PartitionPlan& plan) {
  std::vector<LayerSummary> layers;
  for (size_t i = 0; i < plan.shapes().units().size(); ++i) {
    const ShapeOnlyNet::Unit& unit = plan.shapes().units()[i];
    std::vector<const Layer*> family = unit.sublayers;
    family.push_back(unit.layer);
    for (const Layer* layer : family) {
      layers.push_back(Summarize(*layer));
      if (plan.workers() > 1 && !unit.is_input()) layers.back().split = plan.split(i).ToString();
    }
  }
  return layers;
}

std::vector<std::string> DescribeData(const NeuralNet& net) {
  std::vector<std::string> lines;
  for (const Layer* layer : net.layers()) {
    if (const auto* input = dynamic_cast<const InputLayer*>(layer);
        input != nullptr && !data::IsRandom(layer->ToProto()))
      std::ranges::move(data::Describe(*input->dataset(), layer->ToProto().store_conf()),
                        std::back_inserter(lines));
  }
  return lines;
}

void RequireInterface(const Job& job, const Topology& topology) {
  const ClusterProto& written = job.proto().cluster();
  if (!written.tcp() || !written.has_interface() || topology.processes == 1) return;
  Locating(job, [&] {
    WithinField("cluster.interface", "", [&] { comm::FindInterface(written.interface()); });
  });
}

/// What the first worker takes.
struct Measured {
  WorkerSummary worker;
  size_t baseline = BaselineBytes();
  size_t peak_so_far = PeakRssBytes();  ///< Reading the data may take more than keeping it.
};

/// Runs both passes of a job with layers of a user's, if there is room. Returns the memory that
/// their operations take.
size_t TryUserLayers(const Job& job, const DryRun& dry_run, DryRun::Built built,
                     const NoticeCallback& note) {
  constexpr const char* kNoRoom = "there is no room on one device to try the job's own layers";
  const bool partitioned = PlanOf(*built.training->train_net) != nullptr;
  if (dry_run.on_host()) {
    const size_t workers = partitioned ? dry_run.topology().workers : 1;
    if (!ShortageOf(BaselineBytes() + workers * built.memory.total_bytes).empty()) {
      note(kNoRoom);
      return 0;
    }
    built = dry_run.Build(0, note, true);
    LoadFirstWeights(job, *built.training->train_net, [](const std::string&) {});
  }
  NeuralNet& net = *built.training->train_net;
  if (!partitioned) {
    TryPasses(job, net);
  } else if (!TryPassesAlone(job, net)) {
    note(kNoRoom);
  }
  return net.temporary_bytes();
}

/// Makes the checks that need a worker. Returns nothing if it is too large to be built.
std::optional<Measured> CheckFirstWorker(const Job& job, const DryRun& dry_run,
                                         const NoticeCallback& note) {
  if (dry_run.too_large()) return std::nullopt;
  DryRun::Built built;
  try {
    built = dry_run.Build(0, note);
  } catch (const OutOfMemoryError&) {
    if (!dry_run.on_host()) throw;
    return std::nullopt;
  }
  const Training& training = *built.training;
  const NeuralNet& net = *training.train_net;
  RequireFit(job, dry_run.topology(), training.worker);
  RequireLength(job, training.worker);
  Locating(job, [&] { StartModelFile(job.proto(), net); });
  std::ranges::for_each(training.notices, note);
  LoadFirstWeights(job, net, note);
  Measured measured{built.memory};
  if (HasOpaqueLayers(net) && dry_run.for_gpu()) {
    note(
        "the job's own layers cannot be tried without a GPU, so their temporaries are not counted");
  } else if (HasOpaqueLayers(net)) {
    const size_t temporaries = TryUserLayers(job, dry_run, std::move(built), note);
    measured.worker.activation_bytes += temporaries;
    measured.worker.total_bytes += temporaries;
  }
  return measured;
}

/// Why the job cannot run on this machine. Empty if it can.
std::string ShortageOnMachine(const JobSummary& summary) {
  const std::optional<size_t> limit = AddressSpaceLimit();
  if (!limit || summary.process_peak_bytes <= *limit) return ShortageOf(summary.peak_bytes);
  return fmt::format("the job needs {} of memory in one process, and ulimit -v allows {}",
                     FormatBytes(summary.process_peak_bytes), FormatBytes(*limit));
}

/// An allowance for what a GPU holds besides tensors: CUDA's context, NVIDIA's kernels, cuBLAS's
/// workspace, staged uploads and recordings, and with several workers NCCL's buffers.
size_t GpuOverheadBytes(const Topology& topology) {
  return size_t{topology.workers > 1 ? 2560U : 1536U} << 20;
}

/// `peak_before` is that of this process before the dry run.
JobSummary Check(const Job& job, const DryRun& dry_run, const ClusterOptions& cluster,
                 size_t peak_before) {
  RequireInterface(job, dry_run.topology());
  const NeuralNet& whole = dry_run.plan().shapes().net();
  JobSummary summary{.device = dry_run.device().name(),
                     .device_description = dry_run.device().description(),
                     .cluster = dry_run.topology().ToString(),
                     .layers = SummarizeLayers(dry_run.plan()),
                     .micro_batches = whole.options().micro_batches,
                     .params = CountTrainable(whole),
                     .flops_per_step = CountFlops(whole),
                     .train_samples = whole.num_samples(),
                     .data = DescribeData(whole),
                     .notices = job.notices()};
  const NoticeCallback note = [&](const std::string& notice) { summary.notices.push_back(notice); };
  std::ranges::for_each(dry_run.placement().notices, note);
  const std::optional<Measured> built = CheckFirstWorker(job, dry_run, note);
  const Measured first = built ? *built : Measured{dry_run.EstimateMemory(0)};
  WorkerSummary most = first.worker;
  summary.train_steps = Locating(job, [&] { return EndOf(job.proto(), whole); });
  summary.validation_samples = dry_run.CheckEvaluation(NetPhase::kValidation);
  summary.test_samples = dry_run.CheckEvaluation(NetPhase::kTest);
  if (dry_run.topology().workers > 1) {
    summary.partition = dry_run.Predict(most, built.has_value());
    most = std::ranges::max(summary.partition.workers, {}, &WorkerSummary::total_bytes);
  }
  summary.param_bytes = most.param_bytes;
  summary.activation_bytes = most.activation_bytes;
  summary.evaluation_bytes = most.evaluation_bytes;
  if (!dry_run.on_host())
    summary.gpu_peak_bytes = most.total_bytes + GpuOverheadBytes(dry_run.topology());
  const std::vector<size_t> peaks = dry_run.PeaksOfProcesses(
      summary.partition.workers.empty() ? std::vector{most} : summary.partition.workers,
      first.baseline);
  for (const size_t training : peaks) {
    const size_t peak = std::max(training, first.peak_so_far > peak_before ? first.peak_so_far : 0);
    summary.peak_bytes += peak;
    summary.process_peak_bytes = std::max(summary.process_peak_bytes, peak);
  }
  if (const std::string shortage = ShortageOnMachine(summary); !shortage.empty()) {
    // Several workers may be meant for other machines.
    if (dry_run.topology().lone() && !cluster.overcommit) {
      summary.shortage = shortage;
    } else {
      note("if it all runs here, " + shortage);
    }
  }
  if (!built)
    note(
        "a worker is too large to be built here, so its memory is a high estimate, and only shapes "
        "and data are checked");
  if (const size_t limit = MemoryLimitOf(job.proto()); limit > 0 && most.total_bytes > limit) {
    summary.shortage =
        fmt::format("{}: worker {} needs {}, and the limit is {}; {}",
                    job.Locate("memory_pool.limit_mib"), most.first, FormatBytes(most.total_bytes),
                    FormatBytes(limit), AdviceOnMemory(job.proto(), &dry_run.plan(), most.first));
  }
  return summary;
}

JobSummary JudgeForGpu(JobSummary summary, size_t gpu_bytes) {
  summary.gpu_bytes = gpu_bytes;
  if (summary.gpu_peak_bytes <= gpu_bytes) return summary;
  summary.shortage = fmt::format(
      "the job needs {} on a GPU, which has {}; each of these saves memory: precision: kBF16, "
      "neuralnet.recompute, a smaller batch with updater.accumulate, LoRA, and on several GPUs "
      "cluster.shard: kAll",
      FormatBytes(summary.gpu_peak_bytes), FormatBytes(gpu_bytes));
  return summary;
}

/// Without a precision, it takes the job's.
JobSummary CheckWithoutGpu(const Job& job, size_t gpu_bytes, const ClusterOptions& cluster,
                           std::optional<Precision> precision) {
  const size_t peak_before = PeakRssBytes();
  const DryRun dry_run(job, {.name = "cpu", .precision = precision}, cluster, true);
  return JudgeForGpu(Check(job, dry_run, cluster, peak_before), gpu_bytes);
}

}  // namespace

JobSummary CheckJob(const Job& job, const DeviceOptions& device, const ClusterOptions& cluster) {
  const size_t peak_before = PeakRssBytes();
  const DryRun dry_run(job, device, cluster);
  if (dry_run.on_host()) return Check(job, dry_run, cluster, peak_before);
  const size_t gpu_bytes = PlainMemoryOf(dry_run.device().name())->GetMemUsage().second;
  try {
    return JudgeForGpu(Check(job, dry_run, cluster, peak_before), gpu_bytes);
  } catch (const OutOfMemoryError&) {
    JobSummary summary = CheckWithoutGpu(job, gpu_bytes, cluster, dry_run.device().precision());
    if (summary.gpu_peak_bytes <= gpu_bytes) throw;  // Something else has taken the memory.
    return summary;
  }
}

JobSummary CheckJobForGpu(const Job& job, size_t gpu_bytes, const ClusterOptions& cluster) {
  JobSummary summary = CheckWithoutGpu(job, gpu_bytes, cluster, std::nullopt);
  if (job.proto().precision() == JobProto::kBF16 || job.proto().precision() == JobProto::kInt8)
    summary.notices.emplace_back(
        "this is for compute capability 8.0 or later; for an older GPU, such as a T4, add --set "
        "precision=kFloat32");
  return summary;
}

std::string DrawJob(const Job& job, const DeviceOptions& device, const ClusterOptions& cluster) {
  return DrawPlan(DryRun(job, device, cluster).plan());
}

}  // namespace singa
