#pragma once

// Looking at a job without training it. No function writes a file or keeps anything of its
// arguments, any thread may call, and all throw InputError for whatever would keep the job from
// starting.

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "singa/core/shape.h"
#include "singa/job/driver.h"

namespace singa {

using Milliseconds = std::chrono::duration<double, std::milli>;

struct LayerSummary {
  std::string name;
  std::string type;
  std::vector<std::string> sources;
  std::vector<Shape> outputs;
  int64_t params = 0;
  double flops = 0;  ///< Of one forward pass.
  /// With several workers: "samples", "features" or, for a whole layer, as in "worker 1".
  std::string split = {};
};

/// What each of some consecutive workers of a group holds and does.
struct WorkerSummary {
  int first = 0;
  int last = 0;
  size_t param_bytes = 0;  ///< As in JobSummary.
  size_t activation_bytes = 0;
  size_t evaluation_bytes = 0;
  size_t total_bytes = 0;  ///< With what the inputs and the layers keep to themselves.
  double flops_per_step = 0;
  /// A prediction of what it sends to other workers and to servers.
  double bytes_per_step = 0;
};

/// What the cost model expects of a group of some size. Nothing is measured.
struct ScalingPoint {
  int workers = 1;
  Milliseconds step{};
  double speedup = 1;         ///< Over one worker.
  double bytes_per_step = 0;  ///< Of the worker that sends most.
};

/// How the workers of a group share the training net.
struct PartitionSummary {
  std::vector<WorkerSummary> workers;
  /// For 1, 2, 4, ... workers up to the job's, as far as the job can run on them.
  std::vector<ScalingPoint> scaling;
  /// The job's cluster.hardware, which that assumes.
  double bandwidth_gbps = 0, latency_us = 0, gflops = 0;
};

struct JobSummary {
  std::string device, device_description, cluster;  ///< As in RunStart.
  /// The training net as written, with its blocks unfolded.
  std::vector<LayerSummary> layers;
  int64_t micro_batches = 1;  ///< Of a step. The layers' shapes and FLOPs are those of one.
  int64_t params = 0;         ///< Trainable ones, each once.
  /// Of the convolutions and matrix products of one step, forward and backward.
  double flops_per_step = 0;
  int64_t train_steps = 0;
  int64_t train_samples = 0, validation_samples = 0, test_samples = 0;
  /// Lines on the training data: its classes with their counts, and its columns with their types.
  std::vector<std::string> data;
  // These three are for the worker that needs most.
  size_t param_bytes = 0;       ///< Values, gradients and the updater's state.
  size_t activation_bytes = 0;  ///< Of the training net.
  size_t evaluation_bytes = 0;  ///< The activations of the other nets.
  PartitionSummary partition;   ///< Without workers, unless a group has several.
  /// The most host memory that training takes, with the program and the data: in all the job's
  /// processes together, and in the largest. What a GPU's libraries take on the host is left out.
  size_t peak_bytes = 0, process_peak_bytes = 0;
  /// On a GPU: what the worker that needs most takes there, with an allowance for NVIDIA's
  /// libraries, and what that GPU has. Otherwise 0.
  size_t gpu_peak_bytes = 0, gpu_bytes = 0;
  /// Why the job cannot run within its memory_pool.limit_mib, its GPU or, if it has one worker,
  /// this machine's memory, and what would help. Empty if it can.
  std::string shortage;
  std::vector<std::string> notices;
};

/// Builds every net of the job, and checks all its data and its first weights. On the CPU, the
/// nets' large tensors get no memory, unless there are layers of a user's: then it runs both passes
/// once. A worker that is far too large for this machine is checked by its shapes alone, with a
/// notice.
SINGA_API JobSummary CheckJob(const Job& job, const DeviceOptions& device = {},
                              const ClusterOptions& cluster = {});

/// The same as if each worker had a GPU with so much memory, of which this machine needs none. The
/// workspaces of cuDNN are estimates, and layers of a user's are not run.
SINGA_API JobSummary CheckJobForGpu(const Job& job, size_t gpu_bytes,
                                    const ClusterOptions& cluster = {});

/// The training net in Graphviz's language, as the workers of a group share it, with the layers
/// that are added between them. It shows the first 16 workers.
SINGA_API std::string DrawJob(const Job& job, const DeviceOptions& device = {},
                              const ClusterOptions& cluster = {});

struct BenchOptions {
  /// After three steps of warm-up, it times at least five steps and at least this long. A GPU is
  /// timed ten steps at a time, so that the host can run ahead as it does in training.
  Milliseconds duration = std::chrono::seconds(3);
  /// Also times each layer, in as many further steps on the job's data, and measures the device's
  /// peak. Only for a lone worker.
  bool layers = false;
};

struct LayerTiming {
  std::string name;  ///< Fused layers are joined by "+".
  Milliseconds forward, backward;
  /// Of both passes, by the direct algorithms. 0 for a layer whose arithmetic is not counted.
  double flops = 0;
};

/// One piece of one of the steps in which the layers were timed.
struct TimedSpan {
  enum class Kind : uint8_t { kStep, kData, kForward, kBackward, kUpdate };

  Kind kind;
  size_t layer;        ///< For a pass: its index in BenchResult::layers.
  Milliseconds start;  ///< Since the first step's.
  Milliseconds length;
};

/// As the first worker saw it. Every time is a median, except mean_step.
struct BenchResult {
  std::string device, device_description;  ///< As in RunStart.
  Milliseconds step;
  Milliseconds mean_step;
  int64_t steps_timed = 0;
  int64_t samples_per_step = 0;
  int64_t params = 0;
  double flops_per_step = 0;
  bool replayed = false;         ///< Whether the steps were replays of a recorded one.
  size_t peak_device_bytes = 0;  ///< Of the device's pool, if that is a CachingMemPool.

  // These five come with BenchOptions::layers.
  std::vector<LayerTiming> layers;
  Milliseconds update{};
  Milliseconds data_wait{};  ///< The mean time that a step took to get its batch.
  /// That of a CPU's float32 multiply-adds in registers, or of a large product on a GPU.
  double peak_flops_per_second = 0;
  std::vector<TimedSpan> trace;  ///< Of the first 20 steps.

  size_t peak_rss_bytes = 0;  ///< Of the worker's process.
  std::string cluster;        ///< As in RunStart.
  /// What the worker sends to other workers and to servers, unless NCCL carries it.
  double bytes_per_step = 0;
  bool leader = true;  ///< As in RunResult. Where it is false, there are no figures.
};

/// Times the real training step on one batch that stays on the device.
SINGA_API BenchResult BenchJob(const Job& job, const DeviceOptions& device = {},
                               const ClusterOptions& cluster = {},
                               const BenchOptions& options = {});

}  // namespace singa
