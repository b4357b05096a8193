#include "tools/layer_timing.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "net/layer_passes.h"
#include "net/layer_state.h"
#include "ops/runtime/peak.h"
#include "train/worker_state.h"

namespace singa {
namespace {

using Clock = std::chrono::steady_clock;
using Kind = TimedSpan::Kind;

/// Times pieces of work, each until the device has done it.
class Timeline {
 public:
  explicit Timeline(Device& device) : device_(device) {}

  template <typename Work>
  void Time(Kind kind, size_t layer, const Work& work) {
    const Clock::time_point start = Clock::now();
    work();
    device_.Synchronize();
    const Milliseconds length = Clock::now() - start;
    std::vector<Milliseconds>& by_step = lengths_[{kind, layer}];
    by_step.resize(steps_ + 1);
    by_step.back() += length;
    if (steps_ < kTracedSteps) trace_.push_back({kind, layer, start - origin_, length});
    if (kind == Kind::kStep) ++steps_;
  }

  const std::vector<Milliseconds>& LengthsOf(Kind kind, size_t layer = 0) const {
    return lengths_.at({kind, layer});
  }
  const std::vector<TimedSpan>& trace() const { return trace_; }

 private:
  static constexpr int kTracedSteps = 20;

  Device& device_;
  Clock::time_point origin_ = Clock::now();
  int64_t steps_ = 0;
  std::map<std::pair<Kind, size_t>, std::vector<Milliseconds>> lengths_;
  std::vector<TimedSpan> trace_;
};

std::string LabelOf(const Layer& layer) {
  std::string label = layer.name();
  for (const std::string& fused : layer.fused()) label += "+" + fused.substr(fused.rfind('.') + 1);
  return label;
}

}  // namespace

Milliseconds MedianOf(std::vector<Milliseconds> times) {
  std::ranges::sort(times);
  return (times[(times.size() - 1) / 2] + times[times.size() / 2]) / 2;
}

void TimeLayers(const Training& training, int64_t first_step, BenchResult& result) {
  NeuralNet& net = *training.train_net;
  const std::span<Layer* const> layers = net.layers();
  const int64_t batches = net.options().micro_batches;
  Timeline timeline(*training.device);
  int64_t sample = training.worker.state().position.samples;
  for (int64_t step = first_step; step < first_step + result.steps_timed; ++step) {
    sample += training.worker.samples_per_step();
    timeline.Time(Kind::kStep, 0, [&] {
      for (int64_t batch = 0; batch < batches; ++batch) {
        timeline.Time(Kind::kData, 0, [&] {
          net.LoadBatch({.step = step, .first_sample = sample, .micro_batch = batch});
        });
        for (size_t i = 0; i < layers.size(); ++i)
          timeline.Time(Kind::kForward, i, [&] { ForwardLayer(*layers[i], true); });
        for (size_t i = layers.size(); i-- > 0;)
          timeline.Time(Kind::kBackward, i, [&] { BackwardLayer(*layers[i]); });
      }
      timeline.Time(Kind::kUpdate, 0, [&] { training.worker.updater().Update(step); });
    });
  }

  for (size_t i = 0; i < layers.size(); ++i) {
    result.layers.push_back({LabelOf(*layers[i]), MedianOf(timeline.LengthsOf(Kind::kForward, i)),
                             MedianOf(timeline.LengthsOf(Kind::kBackward, i)),
                             static_cast<double>(batches) * TrainingFlopsOf(*layers[i])});
  }
  result.update = MedianOf(timeline.LengthsOf(Kind::kUpdate));
  const std::vector<Milliseconds>& waits = timeline.LengthsOf(Kind::kData);
  result.data_wait = std::accumulate(waits.begin(), waits.end(), Milliseconds()) / waits.size();
  result.trace = timeline.trace();
  result.peak_flops_per_second = ops::MeasurePeak(training.device);
}

}  // namespace singa
