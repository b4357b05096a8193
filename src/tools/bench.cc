#include "cluster/supervisor.h"
#include "core/check.h"
#include "core/system/peak_memory.h"
#include "net/partition/plan.h"
#include "singa/job/inspect.h"
#include "tools/layer_timing.h"
#include "train/exchange/param_exchange.h"
#include "train/worker_state.h"

namespace singa {
namespace {

/// Passes a worker's notices on.
class NoticeRelay final : public WorkerObserver {
 public:
  explicit NoticeRelay(NoticeCallback on_notice) : on_notice_(std::move(on_notice)) {}
  void OnNotice(const std::string& notice) override {
    if (on_notice_) on_notice_(notice);
  }

 private:
  NoticeCallback on_notice_;
};

/// Every worker does this, and the first decides when it has been long enough.
BenchResult TimeSteps(Training& training, const BenchOptions& options, bool first) {
  constexpr int kWarmupSteps = 3;
  constexpr int kLeastSteps = 5;
  Worker& worker = training.worker;
  ParamExchange& exchange = *worker.state().exchange;
  Performance performance(*training.train_net);
  int64_t step = worker.steps().first;
  for (Param* param : training.train_net->params()) worker.Put(*param, step);
  for (Param* param : training.train_net->params()) worker.Get(*param, step);
  bool enough = false;
  bool stopped = false;
  // The worker's position in the data stays where it is, so its first batch stays resident.
  const auto train = [&](int steps) {
    for (int i = 0; i < steps && !stopped; ++i) {
      stopped = exchange.Agree(step, {.stop = enough}).stop;
      if (!stopped) worker.TrainOneBatch(step++, performance);
    }
    worker.state().runner->RequireFiniteLoss();
  };
  const auto bytes_sent = [&] {  // The last step's values may still be on their way.
    for (Param* param : training.train_net->params()) worker.Collect(*param, step);
    return exchange.bytes_sent();
  };
  train(kWarmupSteps);
  const size_t sent_before = bytes_sent();
  const int burst = training.device->asynchronous() && exchange.recordable() ? 10 : 1;
  std::vector<Milliseconds> bursts;
  Milliseconds total{};
  while (first && (std::ssize(bursts) * burst < kLeastSteps || total < options.duration)) {
    const auto start = std::chrono::steady_clock::now();
    train(burst);
    training.device->Synchronize();
    total += bursts.emplace_back(std::chrono::steady_clock::now() - start);
  }
  const size_t sent = bytes_sent() - sent_before;
  enough = first;
  while (!stopped) train(burst);
  exchange.Gather(step);
  exchange.Finish(step);
  if (!first) return {.leader = false};

  const int64_t steps = std::ssize(bursts) * burst;
  const PartitionPlan* const plan = PlanOf(*training.train_net);
  const NeuralNet& counted = plan != nullptr ? plan->shapes().net() : *training.train_net;
  const double share =
      static_cast<double>(counted.layers().front()->shape()[0] * counted.options().micro_batches) /
      static_cast<double>(worker.samples_per_step());
  BenchResult result{.device = training.device->name(),
                     .device_description = training.device->description(),
                     .step = MedianOf(bursts) / burst,
                     .mean_step = total / steps,
                     .steps_timed = steps,
                     .samples_per_step = worker.samples_per_step(),
                     .params = training.CountTrainable(),
                     .flops_per_step = CountFlops(counted) / share,
                     .replayed = worker.state().runner->replaying(),
                     .peak_device_bytes = PeakBytesOf(*training.device),
                     .bytes_per_step = static_cast<double>(sent) / static_cast<double>(steps)};
  result.peak_rss_bytes = PeakRssBytes();
  if (options.layers) TimeLayers(training, step, result);
  return result;
}

}  // namespace

BenchResult BenchHere(const ProcessConfig& config, const BenchOptions& options) {
  ProcessRuntime runtime(config, ".", false, config.device.on_notice);
  io::TensorFile values;
  runtime.AtLeader([&](Training& training) {
    Require(!options.layers || runtime.topology().lone(),
            "layers are timed for a lone worker, and the job has {}",
            runtime.topology().ToString());
    values = LoadFirstWeights(config.job, *training.train_net, [](const std::string&) {});
    return "";
  });
  runtime.Align(std::move(values), {});
  NoticeRelay relay(config.device.on_notice);
  BenchResult result{.leader = false};
  runtime.Run(&relay, nullptr, [&](Training& training) {
    BenchResult own = TimeSteps(training, options, &training == runtime.leader());
    if (own.leader) result = std::move(own);
  });
  runtime.Part([](Training&) { return ""; });
  result.cluster = runtime.topology().ToString();
  return result;
}

BenchResult BenchJob(const Job& job, const DeviceOptions& device, const ClusterOptions& cluster,
                     const BenchOptions& options) {
  const ProcessConfig config = ProcessConfig::From(job, device, cluster);
  const std::optional<Topology> topology = config.ToSupervise();
  return topology ? SuperviseBench(config, *topology, options) : BenchHere(config, options);
}

}  // namespace singa
