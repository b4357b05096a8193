#include "singa/job/driver.h"

#include <algorithm>
#include <limits>

#include "core/check.h"
#include "job/best_model.h"
#include "job/model_file.h"
#include "job/resume.h"
#include "job/run_folder.h"
#include "job/training.h"
#include "singa/job.pb.h"
#include "train/metrics_log.h"
#include "train/weights.h"

namespace singa {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

io::Path FolderOf(const JobProto& job, const RunOptions& options) {
  if (!options.folder.empty()) return options.folder;
  if (!job.cluster().workspace().empty()) return job.cluster().workspace();
  std::string name = job.name();
  std::ranges::replace(name, '/', '_');
  return io::Path("runs") / (name == "." || name == ".." ? "job" : name);
}

/// Writes what the worker produces into the run folder, and passes it on to the caller.
class Recorder final : public WorkerObserver {
 public:
  Recorder(const JobProto& job, const RunOptions& options, const RunFolder& folder,
           const Worker& worker, io::TensorFile model, bool resumed)
      : job_(job),
        options_(options),
        folder_(folder),
        worker_(worker),
        model_(std::move(model)),
        metrics_(folder.metrics(), resumed ? worker.position().step : 0),
        best_(folder.best_model()),
        saved_step_(resumed ? worker.position().step : -1) {}

  void OnStep(const RunPosition& position, double loss) override {
    if (options_.on_step) options_.on_step(position.step, loss);
  }

  void OnReport(const Report& report) override {
    metrics_.Append(report);
    if (report.phase == "val") {
      best_.Offer(report, [&] { return Snapshot(report.step); });
      result_.validation = report;
    } else if (report.phase == "test") {
      result_.test = report;
    }
    if (options_.on_report) options_.on_report(report);
  }

  void OnNotice(const std::string& notice) override {
    if (options_.on_notice) options_.on_notice(notice);
  }

  void OnCheckpoint(const RunPosition& position) override {
    if (position.step == saved_step_) return;
    const Clock::time_point start = Clock::now();
    Checkpoint checkpoint{.position = position,
                          .model = Snapshot(position.step),
                          .permanent = keeps_all(),
                          .conditions = ConditionsOf(worker_.train_net())};
    StoreTensors(worker_.updater().state(), checkpoint.updater);
    metrics_.Sync();
    folder_.checkpoints().Save(checkpoint);
    Prune(position.step);
    saved_step_ = position.step;
    saved_at_ = Clock::now();
    save_time_ = saved_at_ - start;
  }

  bool WantsCheckpoint() override {
    Seconds period(job_.checkpoint_seconds());
    if (!job_.has_checkpoint_seconds()) {
      if (job_.has_checkpoint_freq()) return false;
      period = std::max(period, 50 * save_time_);  // A large model spends at most 2% on saving.
    }
    return period.count() > 0 && Clock::now() - saved_at_ >= period;
  }

  bool WantsStop() override { return options_.stop != nullptr && *options_.stop; }

  RunResult Finish(bool finished) {
    const int64_t step = worker_.position().step;
    metrics_.Sync();
    // A run that was killed between its last save and the pruning has had no save since.
    Prune(step);
    if (finished) {
      io::WriteDurably(folder_.model(), io::SerializeTensors(Snapshot(step)));
      result_.model = folder_.model();
    } else {
      result_ = {};
    }
    result_.finished = finished;
    result_.step = step;
    result_.checkpoint = folder_.checkpoints().PathOf(step);
    return result_;
  }

 private:
  io::TensorFile Snapshot(int64_t step) const {
    return FinishModelFile(model_, worker_.train_net(), step);
  }

  bool keeps_all() const {
    return job_.has_checkpoint_keep() ? job_.checkpoint_keep() == 0 : job_.checkpoint_freq() > 0;
  }

  /// Only a checkpoint_keep in so many words undoes an earlier job's wish to keep them all.
  void Prune(int64_t step) const {
    const size_t count = keeps_all() ? std::numeric_limits<size_t>::max() : job_.checkpoint_keep();
    folder_.checkpoints().Prune(step, count, !job_.has_checkpoint_keep());
  }

  const JobProto& job_;
  const RunOptions& options_;
  const RunFolder& folder_;
  const Worker& worker_;
  const io::TensorFile model_;
  MetricsLog metrics_;
  BestModel best_;
  RunResult result_;
  int64_t saved_step_;
  Clock::time_point saved_at_ = Clock::now();
  Seconds save_time_{};
};

}  // namespace

RunResult Driver::Train(const RunOptions& options) const {
  const JobProto& job = job_.proto();
  const NoticeCallback notice = options.on_notice ? options.on_notice : [](const std::string&) {};
  for (const std::string& message : job_.notices()) notice(message);

  // All that can be refused comes before the first change to the folder's run.
  DeviceOptions device = device_;
  if (!device.on_notice) device.on_notice = notice;
  Training training(job_, device, true);
  Worker& worker = training.worker;
  RequireLength(job_, worker);
  for (const std::string& message : training.notices) notice(message);
  io::TensorFile model = job_.Locating([&] { return StartModelFile(job, *training.train_net); });
  const RunFolder folder(FolderOf(job, options), options.existing);
  std::optional<Checkpoint> checkpoint;
  if (options.existing == ExistingRun::kResume) {
    checkpoint = folder.checkpoints().LoadNewest(
        [&](const std::string& damage) { notice(damage + "; trying the checkpoint before it"); });
  }
  const bool resumed = checkpoint.has_value();
  if (checkpoint) {
    Resume(*checkpoint, folder.checkpoints().PathOf(checkpoint->position.step), model, training,
           notice);
    checkpoint.reset();
    if (!job.checkpoint_path().empty())
      notice("the run is resuming, so its first weights are not loaded");
  } else {
    for (const std::string& weights : job.checkpoint_path()) {
      Require(!folder.Owns(ModelPathIn(weights)),
              "{}: these weights belong to the run that would be replaced, and a failure would "
              "lose them; copy them first, or use another --out",
              weights);
    }
    training.LoadFirstWeights(job_, notice);
    if (options.existing == ExistingRun::kOverwrite) {
      // Whoever stops a run this early may just have noticed that it is the wrong folder.
      if (options.stop != nullptr && *options.stop) return {.step = worker.position().step};
      folder.RemoveRun();
    }
  }

  io::WriteDurably(folder.job(), job_.ToString());
  Recorder recorder(job, options, folder, worker, std::move(model), resumed);
  worker.set_observer(&recorder);
  if (options.on_start) {
    options.on_start({job.name(), training.device->description(), folder.path(),
                      training.CountTrainable(), worker.position().step, worker.steps().end,
                      worker.samples_per_step(), training.train_net->num_samples(), resumed});
  }
  return recorder.Finish(worker.Run());
}

}  // namespace singa
