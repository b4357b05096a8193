#pragma once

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
  io::Path weights;                    ///< The newest model. Empty before the first checkpoint.
  bool finished = false;

  /// Throws InputError if the folder holds no run.
  static Run Read(const io::Path& folder);

  /// Null if there is none.
  const Report* LastOf(std::string_view phase) const;
};

}  // namespace singa::report
