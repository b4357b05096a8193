#include "core/check.h"

#include "job/model_file.h"
#include "job/placement.h"
#include "job/training.h"
#include "net/node.h"
#include "net/param_store.h"
#include "singa/job/inspect.h"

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

}  // namespace

JobSummary CheckJob(const Job& job, const DeviceOptions& device, const ClusterOptions& cluster) {
  const LocalDevices devices(job, device);
  const Seat seat = devices.seat();
  const auto [topology, placement_notices] = Place(job, cluster, {}, {&seat, 1});
  const ClusterProto& written = job.proto().cluster();
  if (written.tcp() && written.has_interface() && topology.processes > 1) {
    job.Locating([&] {
      WithinField("cluster.interface", "", [&] { comm::InterfaceAddress(written.interface()); });
    });
  }
  const DeviceOptions first =
      devices.For(topology, std::vector(topology.processes, seat), 0).front();
  std::vector<std::string> net_notices;
  const Training training(
      job,
      {.device = job.Locating([&] { return OpenDevice(job.proto(), first); }),
       .share = {.groups = topology.groups},
       .on_notice = [&](const std::string& notice) { net_notices.push_back(notice); }},
      true);
  NeuralNet& net = *training.train_net;
  RequireFit(job, topology, training.worker);
  RequireLength(job, training.worker);
  job.Locating([&] { StartModelFile(job.proto(), net); });

  JobSummary summary{.device = training.device->description(),
                     .device_name = training.device->name(),
                     .cluster = topology.ToString(),
                     .params = training.CountTrainable(),
                     .flops_per_step = training.CountFlops(),
                     .train_steps = training.worker.steps().end,
                     .train_samples = net.num_samples(),
                     .param_bytes = net.options().params->bytes(),
                     .activation_bytes = net.arena_bytes(),
                     .notices = job.notices()};
  summary.notices.insert(summary.notices.end(), placement_notices.begin(), placement_notices.end());
  summary.notices.insert(summary.notices.end(), training.notices.begin(), training.notices.end());
  LoadFirstWeights(job, net, [&](const std::string& notice) { summary.notices.push_back(notice); });
  if (HasUserLayers(net)) {
    TryPasses(job, net);
    summary.activation_bytes += net.temporary_bytes();
    summary.notices.insert(summary.notices.end(), net_notices.begin(), net_notices.end());
  }
  for (const auto& entry : training.worker.updater().state())
    summary.param_bytes += entry.second.bytes();
  const auto count = [&](const std::shared_ptr<NeuralNet>& evaluation) -> int64_t {
    if (!evaluation) return 0;
    summary.evaluation_bytes += evaluation->arena_bytes();
    return evaluation->num_samples();
  };
  summary.validation_samples = count(training.validation_net);
  summary.test_samples = count(training.test_net);

  NetOptions as_written = net.options();
  as_written.fuse = false;
  as_written.shapes_only = true;
  const std::shared_ptr<NeuralNet> unfused = BuildNet(job.proto(), as_written);
  for (const Layer* layer : unfused->layers()) {
    if (!IsAdded(*layer)) summary.layers.push_back(Summarize(*layer));
  }
  // The first worker's share is the smallest.
  as_written.share.workers = topology.workers;
  as_written.share.synchronized = job.proto().cluster().sync_batch_norm();
  if (topology.workers > 1) job.Locating([&] { BuildNet(job.proto(), as_written); });
  return summary;
}

}  // namespace singa
