// Checks of whole training steps: shared memory, replay, repeatability and learning.

#include <numeric>

#include "net/net_setup.h"
#include "run/training.h"
#include "singa/job.pb.h"
#include "tools/self_test/catalog.h"
#include "train/worker_state.h"

namespace singa::self_test {
namespace {

/// Few enough samples to learn by heart, in batches too large for a kernel's argument.
constexpr const char* kInput = R"(
  layer { name: "data" type: kRandomInput random_conf { num_classes: 4 num_samples: 32 }
          store_conf { batchsize: 16 shape: [3, 6, 6] mean_value: 128 std_value: 74 } })";

constexpr const char* kResidualLayers = R"(
  layer { type: kConvolution convolution_conf { num_filters: 8 pad: 1 } }
  layer { type: kReLU }
  layer { type: kPooling pooling_conf { kernel: 2 } }
  layer { name: "unit" residual: true
          layer { type: kConvolution convolution_conf { num_filters: 8 pad: 1 bias_term: false } }
          layer { type: kBatchNorm } }
  layer { type: kReLU })";

/// The start of ResNet-50, as the benchmark runs it.
constexpr const char* kLargeInput = R"(
  layer { name: "data" type: kRandomInput random_conf { num_classes: 4 }
          store_conf { batchsize: 32 shape: [3, 112, 112] mean_value: 128 std_value: 74 } })";

constexpr const char* kBottleneckLayers = R"(
  layer { type: kConvolution convolution_conf { num_filters: 256 kernel: 7 pad: 3 stride: 2 } }
  layer { residual: true
          layer { type: kConvolution convolution_conf { num_filters: 64 kernel: 1 } }
          layer { type: kBatchNorm } layer { type: kReLU }
          layer { type: kConvolution convolution_conf { num_filters: 64 pad: 1 } }
          layer { type: kBatchNorm } layer { type: kReLU }
          layer { type: kConvolution convolution_conf { num_filters: 256 kernel: 1 } }
          layer { type: kBatchNorm } }
  layer { type: kReLU }
  layer { type: kPooling pooling_conf { pool: AVG global: true } })";

constexpr const char* kDenseLayers = R"(
  layer { type: kInnerProduct innerproduct_conf { num_output: 24 } }
  layer { type: kReLU })";

constexpr const char* kHead = R"(
  layer { type: kDropout dropout_conf { dropout_ratio: 0.1 } }
  layer { type: kInnerProduct innerproduct_conf { num_output: 4 } }
  layer { type: kSoftmaxLoss })";

constexpr const char* kTokens = R"(
  layer { name: "data" type: kRandomInput store_conf { batchsize: 4 shape: 16 }
          random_conf { values: kTokens num_classes: 13 num_samples: 8 } })";

constexpr const char* kTransformerLayers = R"(
  layer { type: kEmbedding embedding_conf { feature_dim: 48 } }
  layer { type: kPositionEmbedding }
  layer { residual: true
          layer { type: kLayerNorm }
          layer { type: kAttention attention_conf { num_heads: 3 causal: true } } }
  layer { residual: true
          layer { type: kLayerNorm }
          layer { type: kDense innerproduct_conf { num_output: 64 } }
          layer { type: kGELU }
          layer { type: kDense innerproduct_conf { num_output: 48 } } }
  layer { type: kRMSNorm })";

constexpr const char* kTokenHead = "layer { type: kDense } layer { type: kSoftmaxLoss }";

constexpr const char* kMomentum =
    "updater { momentum: 0.7 weight_decay: 0.001 learning_rate { type: kCosine base_lr: 0.05 } }";

struct Recipe {
  const char* input = kInput;
  const char* layers = kResidualLayers;
  const char* head = kHead;
  std::string settings = kMomentum;
  int64_t steps = 5;
  bool replay = true;
  bool reuse_memory = true;
};

Recipe Transformer() {
  return {kTokens, kTransformerLayers, kTokenHead,
          "updater { momentum: 0.7 learning_rate { type: kCosine base_lr: 0.3 } }"};
}

/// A recipe on a trial's device.
class Run final : private WorkerObserver {
 public:
  Run(Trial& trial, const Recipe& recipe) : trial_(trial), recipe_(recipe) {
    trial.Begin("building the net");
    const Job job = Job::FromString(
        fmt::format("train_steps: {} disp_freq: 0 optimize {{ replay: {} reuse_memory: {} }} {} "
                    "neuralnet {{ {} {} {} }}",
                    recipe.steps, recipe.replay, recipe.reuse_memory, recipe.settings, recipe.input,
                    recipe.layers, recipe.head));
    NetSetup options = NetSetupOf(job.proto(), NetPhase::kTrain);
    options.device = trial.device();
    worker_.Setup(job.proto(), BuildNet(job.proto(), options));
    worker_.state().SetObserver(this);
  }

  /// Waits for every step, and returns its loss.
  std::vector<float> Losses() {
    Performance performance(worker_.train_net());
    std::vector<float> losses;
    for (int64_t step = 0; step < recipe_.steps; ++step) {
      trial_.Begin("step {}", step);
      worker_.RunOneBatch(step, performance);
      losses.push_back(static_cast<float>(performance.last_loss()));
    }
    return losses;
  }

  /// Lets the host run ahead, as in a real run, and keeps all that the steps leave behind.
  void KeepFinalState() {
    Performance performance(worker_.train_net());
    trial_.Begin("{} steps", recipe_.steps);
    for (int64_t step = 0; step < recipe_.steps; ++step) worker_.RunOneBatch(step, performance);
    worker_.state().runner->RequireFiniteLoss();
    for (const Metric& metric : performance.metrics()) {
      trial_.Keep("the mean " + metric.name, {1}, {static_cast<float>(metric.value)});
    }
    for (const Param* param : worker_.train_net().params())
      trial_.Keep(param->name(), param->data());
    for (const auto& [name, tensor] : worker_.updater().state()) trial_.Keep(name, tensor);
  }

  void RequireReplayAsAsked() const {
    Require<Error>(worker_.state().runner->replaying() == recipe_.replay,
                   "the last step was {}replayed{}", recipe_.replay ? "not " : "", notices_);
  }
  size_t arena_bytes() const { return worker_.train_net().arena_bytes(); }

 private:
  void OnNotice(const std::string& notice) override { notices_ += "; " + notice; }

  Trial& trial_;
  Recipe recipe_;
  std::string notices_;
  BPWorker worker_{0, 0};
};

Difference SharedAgainstSeparate(Rig& rig, Precision precision) {
  const std::shared_ptr<Device> device = rig.Deterministic(precision);
  std::vector<size_t> bytes;
  const auto train = [&](bool share) {
    return Trial::Run(device, precision, [&](Trial& trial) {
      Run run(trial, {.steps = 2, .replay = false, .reuse_memory = share});
      run.KeepFinalState();
      bytes.push_back(run.arena_bytes());
    });
  };
  const Observations expected = train(false);
  const Observations actual = train(true);
  Require<Error>(bytes[1] < bytes[0], "reuse_memory saved nothing of {} bytes", bytes[0]);
  return Compare(actual, expected);
}

Difference ReplayedAgainstEager(Rig& rig, Precision precision, Recipe recipe) {
  const std::shared_ptr<Device> device = rig.Deterministic(precision);
  const auto train = [&](bool replay) {
    recipe.replay = replay;
    return Trial::Run(device, precision, [&](Trial& trial) {
      Run run(trial, recipe);
      run.KeepFinalState();
      run.RequireReplayAsAsked();
    });
  };
  const Observations expected = train(false);
  return Compare(train(true), expected);
}

/// On a device that has timed its kernels, which may not repeat bit for bit.
Difference TunedReplayAgainstEager(Rig& rig, Precision precision) {
  const auto train = [&](bool replay) {
    return Trial::Run(rig.Shared(precision), precision, [&](Trial& trial) {
      Run run(trial,
              {.input = kLargeInput, .layers = kBottleneckLayers, .steps = 4, .replay = replay});
      trial.Keep("the losses", {4}, run.Losses());
      run.RequireReplayAsAsked();
    });
  };
  const Observations expected = train(false);
  return Compare(train(true), expected);
}

Difference SecondRunAgainstFirst(Rig& rig, Precision precision) {
  const auto train = [&] {
    return Trial::Run(rig.Deterministic(precision), precision,
                      [](Trial& trial) { Run(trial, {}).KeepFinalState(); });
  };
  const Observations expected = train();
  return Compare(train(), expected);
}

void Learn(Trial& trial, Recipe recipe) {
  constexpr int64_t kSteps = 24;
  recipe.steps = kSteps;
  const std::vector<float> losses = Run(trial, recipe).Losses();
  trial.Begin("{} steps", kSteps);
  // An epoch is two steps.
  const float first = std::midpoint(losses[0], losses[1]);
  const float last = std::midpoint(losses[kSteps - 2], losses[kSteps - 1]);
  Require<Error>(last < first / 2, "the loss went from {} to {}, and should at least halve", first,
                 last);
  trial.Keep("the losses", {kSteps}, losses);
}

}  // namespace

void AddSharedMemoryChecks(Catalog& catalog) {
  catalog.Add("shared memory", Precisions::kAll, Exact, SharedAgainstSeparate);
}

void AddReplayChecks(Catalog& catalog) {
  const auto add = [&](const std::string& name, const Recipe& recipe) {
    catalog.Add("replayed " + name, Precisions::kAll, Exact,
                [recipe](Rig& rig, Precision precision) {
                  return ReplayedAgainstEager(rig, precision, recipe);
                });
  };
  if (catalog.gpu()) {
    add("dense net, Adam", {.layers = kDenseLayers,
                            .settings = "warmup_steps: 3 updater { type: kAdam clip_norm: 0.5 }",
                            .steps = 8});
    add("residual net, momentum", {});
    add("transformer", Transformer());
    // The first, a middle and the last batch of a step are each recorded by themselves.
    add("residual net, accumulation",
        {.settings = "updater { type: kAdamW weight_decay: 0.1 accumulate: 3 }", .steps = 3});
  }
  if (catalog.gpu() && catalog.large()) {
    catalog.Add("replayed bottleneck, timed kernels", Precisions::kAll, Drift,
                TunedReplayAgainstEager);
  }
  catalog.Add("two deterministic runs", Precisions::kAll, Exact, SecondRunAgainstFirst);
}

void AddTrainingChecks(Catalog& catalog) {
  // Before any update, no flip has had time to grow.
  catalog.AgainstCpu("residual net, first loss", Precisions::kAll, Rounding, [](Trial& trial) {
    trial.Keep("the loss", {1}, Run(trial, {.steps = 1}).Losses());
  });
  catalog.AgainstCpu("residual net", Precisions::kAll, Drift,
                     [](Trial& trial) { Learn(trial, {}); });
  catalog.AgainstCpu("transformer", Precisions::kAll, Drift,
                     [](Trial& trial) { Learn(trial, Transformer()); });
}

}  // namespace singa::self_test
