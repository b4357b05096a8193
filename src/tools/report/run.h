#pragma once

#include <optional>
#include <string>
#include <vector>

#include "io/file.h"
#include "singa/job.pb.h"
#include "singa/train/report.h"

namespace singa::report {

/// What a run folder holds at one moment.
struct Run {
  std::string name;  ///< The folder, as the user wrote it.
  JobProto job;
  std::vector<Report> reports;
  std::vector<int64_t> damaged_lines;  ///< Of the metrics.
  io::Path weights;                    ///< The result, or else the newest checkpoint's, if any.
  bool refitted = false;               ///< Then `weights` is the best model, and not the refit.
  bool finished = false;
  std::optional<int64_t> best_step;  ///< Set if the run has finished and has a best model.

  /// Throws InputError if the folder holds no run.
  static Run Read(const io::Path& folder);

  /// Null if there is none.
  const Report* LastOf(std::string_view phase) const;
  /// The report on the best model if that phase has one, and otherwise the last.
  const Report* ResultOf(std::string_view phase) const;
};

}  // namespace singa::report
