#include "core/check.h"

#include <algorithm>

#include "core/text.h"
#include "data/user_data.h"
#include "job/job_origin.h"
#include "job/model_file.h"
#include "job/partition_notices.h"
#include "job/partitioning.h"
#include "job/rehearsal.h"
#include "job/try_passes.h"
#include "net/input_layer.h"
#include "net/partition/drawing.h"
#include "train/run_length.h"

namespace singa {
namespace {

LayerSummary Summarize(const Layer& layer) {
  LayerSummary summary{.name = layer.name(), .type = layer.type(), .flops = layer.flops()};
  for (size_t i = 0; i < layer.srclayers().size(); ++i)
    summary.sources.push_back(OriginalOf(layer, i).first->name());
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

std::vector<std::string> DescribeData(const NeuralNet& net) {
  std::vector<std::string> lines;
  for (const Layer* layer : net.layers()) {
    if (const auto* input = dynamic_cast<const InputLayer*>(layer);
        input != nullptr && layer->ToProto().type() != kRandomInput)
      std::ranges::move(data::Describe(*input->dataset(), layer->ToProto().store_conf()),
                        std::back_inserter(lines));
  }
  return lines;
}

void RequireInterface(const Job& job, const Topology& topology) {
  const ClusterProto& written = job.proto().cluster();
  if (!written.tcp() || !written.has_interface() || topology.processes == 1) return;
  Locating(job, [&] {
    WithinField("cluster.interface", "", [&] { comm::InterfaceAddress(written.interface()); });
  });
}

/// Makes the checks that need a worker, and returns what that takes.
WorkerSummary CheckFirstWorker(const Job& job, const Rehearsal& rehearsal,
                               const NoticeCallback& note) {
  auto [training, memory] = rehearsal.Build(0, note);
  NeuralNet& net = *training->train_net;
  RequireFit(job, rehearsal.topology(), training->worker);
  RequireLength(job, training->worker);
  Locating(job, [&] { StartModelFile(job.proto(), net); });
  std::ranges::for_each(training->notices, note);
  LoadFirstWeights(job, net, note);
  if (HasUserLayers(net) && PlanOf(net) == nullptr) {
    TryPasses(job, net);
    memory.activation_bytes += net.temporary_bytes();
    memory.total_bytes += net.temporary_bytes();
  } else if (HasUserLayers(net) && !TryPassesAlone(job, net)) {
    note("there is no room on one device to try the job's own layers");
  }
  return memory;
}

}  // namespace

JobSummary CheckJob(const Job& job, const DeviceOptions& device, const ClusterOptions& cluster) {
  const Rehearsal rehearsal(job, device, cluster);
  RequireInterface(job, rehearsal.topology());
  const NeuralNet& whole = rehearsal.plan().outline().net();
  JobSummary summary{.device = rehearsal.device().name(),
                     .device_description = rehearsal.device().description(),
                     .cluster = rehearsal.topology().ToString(),
                     .layers = SummarizeLayers(rehearsal.plan()),
                     .micro_batches = whole.options().micro_batches,
                     .params = CountTrainable(whole),
                     .flops_per_step = CountFlops(whole),
                     .train_samples = whole.num_samples(),
                     .data = DescribeData(whole),
                     .notices = job.notices()};
  const NoticeCallback note = [&](const std::string& notice) { summary.notices.push_back(notice); };
  std::ranges::for_each(rehearsal.placement().notices, note);
  if (rehearsal.too_large())
    note(
        "a worker is too large to be built here, so its memory is a high estimate, and only shapes "
        "and data are checked");
  WorkerSummary most =
      rehearsal.too_large() ? rehearsal.EstimateMemory(0) : CheckFirstWorker(job, rehearsal, note);
  summary.train_steps = Locating(job, [&] { return EndOf(job.proto(), whole); });
  summary.validation_samples = rehearsal.OutlineEvaluation(NetPhase::kValidation);
  summary.test_samples = rehearsal.OutlineEvaluation(NetPhase::kTest);
  if (rehearsal.topology().workers > 1) {
    summary.partition = rehearsal.Predict(most);
    most = std::ranges::max(summary.partition.workers, {}, &WorkerSummary::total_bytes);
  }
  summary.param_bytes = most.param_bytes;
  summary.activation_bytes = most.activation_bytes;
  summary.evaluation_bytes = most.evaluation_bytes;
  if (const size_t limit = MemoryLimitOf(job.proto()); limit > 0 && most.total_bytes > limit) {
    summary.shortage =
        fmt::format("{}: worker {} needs {}, and the limit is {}; {}",
                    job.Locate("memory_pool.limit_mib"), most.first, FormatBytes(most.total_bytes),
                    FormatBytes(limit), AdviceOnMemory(job.proto(), &rehearsal.plan(), most.first));
  }
  return summary;
}

std::string DrawJob(const Job& job, const DeviceOptions& device, const ClusterOptions& cluster) {
  return DrawPlan(Rehearsal(job, device, cluster).plan());
}

}  // namespace singa
