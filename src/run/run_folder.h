#pragma once

#include <optional>

#include "io/durable.h"
#include "singa/job/driver.h"
#include "train/checkpoint.h"
#include "weights/run_files.h"

namespace singa {

/// The folder of one run, locked for as long as this lives. Files of other names are the user's,
/// and are never touched.
class RunFolder {
 public:
  static constexpr const char* kMetricsName = "metrics.jsonl";

  /// Creates the folder if need be, and changes nothing in it that belongs to a run. Throws
  /// InputError if it cannot be written, is in use, or holds a run that `existing` refuses.
  RunFolder(io::Path path, ExistingRun existing);

  const io::Path& path() const { return path_; }
  io::Path model() const;
  io::Path best_model() const;
  io::Path average_model() const { return path_ / "checkpoint" / "average.safetensors"; }
  io::Path metrics() const { return path_ / kMetricsName; }
  io::Path job() const { return path_ / kResolvedJobName; }
  /// Where `debug: true` writes about the forward or the backward pass of a step.
  io::Path debug_info(bool forward, int64_t step) const;
  const CheckpointFolder& checkpoints() const { return checkpoints_; }
  /// Whether it held a run when it was opened.
  bool had_run() const { return had_run_; }

  /// Whether this model file belongs to the run, or to one that it replaces.
  bool Owns(const io::Path& file) const;
  /// Makes room for a new run. One that has a model or a checkpoint moves into replaced-<N>/.
  void ReplaceRun() const;
  /// Removes those, once the new run has finished.
  void RemoveReplacedRuns() const;
  /// Instead, moves a run into earlier-<N>/ for good. Returns that, if there was a run.
  std::optional<io::Path> MoveRunAside() const;
  /// Removes the folders in which refits have trained.
  void RemoveRefits() const;
  /// Renames the best model to best-<N>.safetensors, and returns that.
  io::Path SetBestModelAside() const;

 private:
  io::Path path_;
  CheckpointFolder checkpoints_;
  std::optional<io::OutputFile> lock_;
  bool had_run_ = false;
};

/// Returns where the refit with that digest of its job trains, within a run folder.
io::Path RefitFolderIn(const io::Path& run, const std::string& digest);

/// Returns the folder that was `chosen`, or without one the job's own.
io::Path RunFolderOf(const JobProto& job, const io::Path& chosen);

}  // namespace singa
