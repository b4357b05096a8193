#pragma once

#include <chrono>

#include "run/average_model.h"
#include "run/best_model.h"
#include "run/run_events.h"
#include "run/run_folder.h"
#include "train/metrics_log.h"
#include "train/worker_observer.h"

namespace singa {

/// Writes what the first worker produces into the run folder, and passes it on to the caller.
class Recorder final : public WorkerObserver {
 public:
  /// What it refers to must outlive it. `model` is from StartModelFile.
  Recorder(const JobProto& job, const RunOptions& options, const RunFolder& folder,
           const Worker& worker, io::TensorFile model, bool resumed);

  void OnStep(const RunPosition& position, double loss) override;
  void OnReport(const Report& report) override;
  void OnNotice(const std::string& notice) override;
  void OnDebugInfo(int64_t step) override;
  void OnCheckpoint(const RunPosition& position) override;
  bool WantsCheckpoint() override;
  bool WantsStop() override { return options_.stop != nullptr && *options_.stop; }

  bool WantsFinish() override;

  /// Asks for a checkpoint before the first step.
  void SaveFirst() { save_first_ = true; }

  /// Writes the last model of a run that has finished. The result is about its best.
  RunResult Finish(bool finished);

 private:
  using Clock = std::chrono::steady_clock;
  using Seconds = std::chrono::duration<double>;

  io::TensorFile Snapshot(int64_t step) const;
  Seconds WaitedForData() const;
  bool keeps_all() const;
  /// Scores the best model that the folder has, or sets it aside if this run cannot.
  void TakeUpBest();
  void OfferAverage();
  void CalibrateBest();
  /// Puts the best model in the place of the last, in the test's result and in the output layers'
  /// files.
  void EvaluateBest();
  void Prune(int64_t step) const;

  const JobProto& job_;
  const RunOptions& options_;
  const RunFolder& folder_;
  const Worker& worker_;
  const io::TensorFile model_;
  MetricsLog metrics_;
  RunEvents events_;
  BestModel best_;
  AverageModel average_;
  RunResult result_;
  int64_t saved_step_;
  bool save_first_ = false;
  Clock::time_point saved_at_ = Clock::now();
  Seconds save_time_{};
  bool finishing_ = false;

  // Of the training steps after the first.
  std::optional<Clock::time_point> step_start_;
  Seconds trained_{}, first_wait_{};
};

}  // namespace singa
