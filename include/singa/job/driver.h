#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "singa/core/device.h"
#include "singa/core/export.h"
#include "singa/job/cluster.h"
#include "singa/job/job.h"
#include "singa/train/report.h"

namespace singa {

/// What to do with a run folder that already holds a run.
enum class ExistingRun : uint8_t {
  kRefuse,
  kResume,
  kOverwrite,  ///< The old run waits in replaced-1/, replaced-2/, ... until the new one finishes.
  kMoveAside,  ///< Into earlier-1/, earlier-2/, ... within the folder.
};

/// A run as it is about to begin or go on.
struct RunStart {
  std::string name;
  /// The first worker's, as Device::name and Device::description give it.
  std::string device, device_description;
  std::filesystem::path folder;
  int64_t params = 0;  ///< Trainable ones.
  int64_t step = 0;
  int64_t train_steps = 0;
  int64_t samples_per_step = 0;
  int64_t samples_per_epoch = 0;
  bool resumed = false;
  /// As in "2 workers in 1 process, by all-reduce". Empty for a lone worker.
  std::string cluster;
};

/// A run after one more step.
struct RunProgress {
  int64_t step = 0;  ///< How many are done.
  double loss = 0;   ///< That of the last batch. A GPU's lags by a few.
};

struct RunOptions {
  /// Empty means the job's cluster.workspace, else runs/<name>.
  std::filesystem::path folder = {};
  ExistingRun existing = ExistingRun::kRefuse;
  /// Once this is true, the run saves a checkpoint and returns. A signal handler may set it.
  const std::atomic<bool>* stop = nullptr;

  // The library prints nothing. Each of these may be empty. They are called one at a time, and with
  // several workers not always on the calling thread. A restart or refit repeats on_start.
  std::function<void(const RunStart&)> on_start = {};
  std::function<void(const RunProgress&)> on_step = {};
  std::function<void(const Report&)> on_report = {};
  NoticeCallback on_notice = {};
};

struct RunResult {
  bool finished = false;  ///< Otherwise it was stopped.
  int64_t step = 0;
  /// That of `step`. Empty if the run was stopped before it could overwrite another.
  std::filesystem::path checkpoint;
  // These three are of a finished run: its best model if it validates, and otherwise its last, with
  // the scores of that model. After a refit, only `validation` is of the best model.
  std::filesystem::path model;
  std::optional<Report> validation, test;
  bool stopped_early = false;  ///< It finished before its last step, by early_stop_patience.
  bool refitted = false;       ///< `model` has been trained on the validation samples too.
  /// The share of its training steps' time in which the first worker waited for data.
  double data_wait_share = 0;
  /// How often the job went back to a checkpoint because a process had failed.
  int restarts = 0;
  /// False in a launcher's processes but the first. They learn `finished`, `step`, `validation`.
  bool leader = true;
};

/// The scores of models that have each been trained without the fold that they are tested on.
struct CrossValidation {
  struct Summary {
    std::string name;
    double mean = 0;
    double deviation = 0;  ///< Among the folds, with one less than their number as the divisor.
  };

  bool finished = false;  ///< Otherwise it was stopped.
  std::filesystem::path folder;
  std::vector<Report> folds = {};
  std::vector<Summary> metrics = {};  ///< Those that all the folds have.
};

/// Runs a job, of which it keeps a copy. Threads may run jobs at once, each into its own folder.
/// What a callback throws ends the run, and reaches the caller.
class SINGA_API Driver {
 public:
  explicit Driver(Job job, DeviceOptions device = {}, ClusterOptions cluster = {})
      : job_(std::move(job)), device_(std::move(device)), cluster_(std::move(cluster)) {}

  /// Trains, evaluates once more, and writes the run folder. A bad job, data file or folder is an
  /// InputError, raised before an existing run is changed. After any other Error, and after a
  /// crash, the checkpoints that were saved are still sound.
  RunResult Train(const RunOptions& options = {}) const;

  /// Trains once for each of so many folds of the training data, into fold1/, fold2/, ... within
  /// the run folder. It reads none of the job's test data, and throws as Train does.
  CrossValidation CrossValidate(int folds, const RunOptions& options = {}) const;

  /// Trains nothing: loads the job's checkpoint_path, and evaluates its test net on one device.
  /// Only output layers write anything. Throws InputError for a bad job, data or weights.
  Report Test(const NoticeCallback& on_notice = {}) const;

 private:
  Job job_;
  DeviceOptions device_;
  ClusterOptions cluster_;
};

}  // namespace singa
