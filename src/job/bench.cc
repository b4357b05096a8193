#include <algorithm>

#include "job/training.h"
#include "net/node.h"
#include "singa/job/inspect.h"

namespace singa {
namespace {

/// The times that one piece of work took.
class Stopwatch {
 public:
  template <typename Work>
  void Time(Device& device, const Work& work) {
    const auto start = std::chrono::steady_clock::now();
    work();
    device.Synchronize();
    total_ += times_.emplace_back(std::chrono::steady_clock::now() - start);
  }

  int64_t count() const { return std::ssize(times_); }
  Milliseconds total() const { return total_; }
  Milliseconds Median() {
    std::ranges::sort(times_);
    return (times_[(times_.size() - 1) / 2] + times_[times_.size() / 2]) / 2;
  }

 private:
  std::vector<Milliseconds> times_;
  Milliseconds total_{};
};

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

void TimeLayers(const Training& training, int64_t first_step, BenchResult& result) {
  Device& device = *training.device;
  const std::span<Layer* const> layers = training.train_net->layers();
  std::vector<Stopwatch> forward(layers.size());
  std::vector<Stopwatch> backward(layers.size());
  Stopwatch update;
  for (int64_t step = first_step; step < first_step + result.steps_timed; ++step) {
    training.train_net->LoadBatch(
        {.step = step, .first_sample = training.worker.position().samples});
    for (size_t i = 0; i < layers.size(); ++i) {
      forward[i].Time(device, [&] { NeuralNet::ForwardLayer(*layers[i], true); });
    }
    for (size_t i = layers.size(); i-- > 0;) {
      backward[i].Time(device, [&] { NeuralNet::BackwardLayer(*layers[i]); });
    }
    update.Time(device, [&] { training.worker.updater().Update(step); });
  }
  for (size_t i = 0; i < layers.size(); ++i) {
    const bool copy = layers[i]->type() == kConversionType;
    std::string name =
        copy ? "(copy of " + layers[i]->srclayers().front()->name() + ")" : layers[i]->name();
    for (const std::string& fused : layers[i]->fused())
      name += "+" + fused.substr(fused.rfind('.') + 1);
    result.layers.push_back({name, forward[i].Median(), backward[i].Median()});
  }
  result.update = update.Median();
}

}  // namespace

BenchResult BenchJob(const Job& job, const DeviceOptions& device, const BenchOptions& options) {
  constexpr int kWarmupSteps = 3;
  constexpr int kLeastSteps = 5;
  Training training(job, device, false);
  training.LoadFirstWeights(job, [](const std::string&) {});
  Worker& worker = training.worker;
  NoticeRelay relay(device.on_notice);
  worker.set_observer(&relay);
  Performance performance(*training.train_net);
  int64_t step = worker.steps().first;
  // The worker's position in the data stays where it is, so its first batch stays resident.
  const auto train = [&](int steps) {
    for (int i = 0; i < steps; ++i) worker.TrainOneBatch(step++, performance);
    worker.RequireFiniteLoss();
  };
  train(kWarmupSteps);
  const int burst = training.device->asynchronous() ? 10 : 1;
  Stopwatch bursts;
  while (bursts.count() * burst < kLeastSteps || bursts.total() < options.duration) {
    bursts.Time(*training.device, [&] { train(burst); });
  }
  const auto* const pool = dynamic_cast<const CachingMemPool*>(&training.device->pool());
  BenchResult result{.device = training.device->description(),
                     .step = bursts.Median() / burst,
                     .mean_step = bursts.total() / (bursts.count() * burst),
                     .steps_timed = bursts.count() * burst,
                     .samples_per_step = worker.samples_per_step(),
                     .params = training.CountTrainable(),
                     .flops_per_step = training.CountFlops(),
                     .replayed = worker.replaying(),
                     .peak_device_bytes = pool != nullptr ? pool->stats().peak : 0};
  if (options.layers) TimeLayers(training, step, result);
  return result;
}

}  // namespace singa
