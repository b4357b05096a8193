#pragma once

#include <cstdint>
#include <string>

#include "singa/train/report.h"
#include "train/performance_totals.h"

namespace singa {

/// How far a run has come. With the parameters and the updater's state, it fixes the rest of it.
struct RunPosition {
  int64_t step = 0;              ///< The next to be trained.
  int64_t samples = 0;           ///< Those of the training stream that come before it.
  PerformanceTotals unreported;  ///< Training metrics since the last report.
};

/// What a worker tells, and asks of, whoever runs it. It calls from its own thread.
class WorkerObserver {
 public:
  virtual ~WorkerObserver() = default;

  /// After each update, with Performance::recent_loss. `position.unreported` is not filled in.
  virtual void OnStep(const RunPosition& /*position*/, double /*loss*/) {}
  virtual void OnReport(const Report& /*report*/) {}
  virtual void OnNotice(const std::string& /*notice*/) {}
  /// The training net holds the values and gradients of that step, which the job wants to see.
  virtual void OnDebugInfo(int64_t /*step*/) {}
  /// The parameters and the updater are at `position`, and should be saved.
  virtual void OnCheckpoint(const RunPosition& /*position*/) {}
  /// Asked before each step, in addition to the job's checkpoint_freq. Among several workers, this
  /// wish and the next are granted to all at one step, which may be a later one.
  virtual bool WantsCheckpoint() { return false; }
  /// Asked between batches.
  virtual bool WantsStop() { return false; }
  /// Asked before each step: whether the run should end there as if that were its last.
  virtual bool WantsFinish() { return false; }
};

}  // namespace singa
