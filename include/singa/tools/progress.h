#pragma once

// The lines and progress bars that the singa command shows, for any program to show. libsinga
// prints nothing itself.

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>

#include "singa/core/export.h"
#include "singa/data/observer.h"
#include "singa/io/hub.h"
#include "singa/job/driver.h"

namespace singa {

/// Where progress goes, such as a terminal, a log or a notebook. Several threads may call it at
/// once.
class SINGA_API ProgressDisplay {
 public:
  virtual ~ProgressDisplay() = default;

  /// Removes the bar, if there is one, and adds a line.
  virtual void Print(const std::string& line) = 0;
  /// Shows a bar in the place of the last one. It is plain ASCII, and an empty one removes the
  /// last.
  virtual void DrawBar(const std::string& bar) = 0;
  /// How many characters a line has room for. With 0 there are no bars, and more lines instead.
  virtual int columns() const = 0;
};

/// Shows and times one call of Driver::Train or CrossValidate. Call Start, Step and Show from the
/// callbacks of its RunOptions.
class SINGA_API TrainingProgress {
 public:
  /// With a null display it only times the run.
  explicit TrainingProgress(std::shared_ptr<ProgressDisplay> display);
  TrainingProgress(const TrainingProgress&) = delete;
  TrainingProgress& operator=(const TrainingProgress&) = delete;
  ~TrainingProgress();

  void Start(const RunStart& run);
  void Step(const RunProgress& progress);
  /// Leaves out the last evaluation, which is in the run's result.
  void Show(const Report& report);
  /// Says how the run has ended, and where its model or its checkpoint is.
  void Finish(const RunResult& result);

  const RunStart& run() const { return run_; }
  /// Returns what `singa train --json` prints.
  std::string ToJson(const RunResult& result) const;
  static std::string ToJson(const CrossValidation& result);

 private:
  using Clock = std::chrono::steady_clock;

  void Print(const std::string& line);
  /// The mean time from one step to the next, with all that happens between them.
  std::chrono::duration<double, std::milli> StepTime() const;
  /// As in "2,510 samples/s, 1m 05s left".
  std::string Pace() const;
  void DrawBar();

  std::shared_ptr<ProgressDisplay> display_;
  bool has_bar_ = false;
  RunStart run_;
  int64_t step_ = 0;
  double loss_ = 0;  // Smoothed.
  Clock::time_point started_ = Clock::now();
  Clock::time_point first_step_at_, last_step_at_, drawn_at_;
};

/// Returns an observer for ObserveDownloads.
SINGA_API DownloadObserver ShowDownloadsOn(std::shared_ptr<ProgressDisplay> display);
/// Returns an observer for ObserveData.
SINGA_API DataObserver ShowDataChecksOn(std::shared_ptr<ProgressDisplay> display);

}  // namespace singa
