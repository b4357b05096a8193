#pragma once

#include "io/durable.h"
#include "singa/train/report.h"

namespace singa {

/// Reads what Report::ToJson wrote, without the metrics that are not finite. Returns nothing if the
/// line is damaged.
std::optional<Report> ParseReport(const std::string& line);

/// metrics.jsonl: a line per report, in the order of their steps.
class MetricsLog {
 public:
  /// Keeps the whole lines before `first_step`. The run is about to write the others again.
  MetricsLog(const io::Path& path, int64_t first_step);

  /// The whole lines of a log that may be growing, or not yet exist. `damaged` gets the numbers of
  /// those that are no report.
  static std::vector<Report> Read(const io::Path& path, std::vector<int64_t>& damaged);

  void Append(const Report& report) { file_.Append(report.ToJson() + "\n"); }
  /// Comes before a checkpoint, which relies on the lines before its step.
  void Sync() { file_.Sync(); }

 private:
  io::OutputFile file_;
};

}  // namespace singa
