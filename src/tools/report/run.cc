#include "tools/report/run.h"

#include <ranges>

#include "core/check.h"
#include "io/prototxt.h"
#include "job/model_file.h"
#include "job/run_folder.h"
#include "train/metrics_log.h"

namespace singa::report {

Run Run::Read(const io::Path& folder) {
  constexpr uint64_t kLargestJob = uint64_t{64} << 20;
  const io::Path job = folder / RunFolder::kJobName;
  Require(io::Exists(job),
          "{}: this is no run folder, as it has no {}; name what `singa train` wrote",
          folder.string(), RunFolder::kJobName);
  Run run{.name = folder.string(), .reports = MetricsLog::Read(folder / RunFolder::kMetricsName)};
  io::ParsePrototxt(io::ReadText(job, kLargestJob), job.string(), run.job,
                    io::StrayExtensions::kDrop);

  // A run that is resumed to train for longer keeps its earlier model until it ends.
  const CheckpointFolder checkpoints(folder / "checkpoint");
  const std::vector<int64_t> steps = checkpoints.Steps();
  const io::Path model = folder / kModelFileName;
  if (!steps.empty()) run.weights = checkpoints.PathOf(steps.back()) / kModelFileName;
  std::error_code ignored;
  if (io::Exists(model) && std::filesystem::last_write_time(model, ignored) >=
                               std::filesystem::last_write_time(run.weights, ignored)) {
    run.weights = model;
    run.finished = steps.empty() || run.reports.empty() || run.reports.back().step <= steps.back();
  }
  return run;
}

const Report* Run::LastOf(std::string_view phase) const {
  for (const Report& report : std::views::reverse(reports)) {
    if (report.phase == phase) return &report;
  }
  return nullptr;
}

}  // namespace singa::report
