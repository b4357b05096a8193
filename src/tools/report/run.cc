#include "tools/report/run.h"

#include <algorithm>
#include <ranges>

#include "core/check.h"
#include "run/run_folder.h"
#include "train/checkpoint_base.h"
#include "train/metrics_log.h"
#include "weights/model_file.h"
#include "weights/stored_paths.h"

namespace singa::report {

namespace {

/// A run that is resumed to train for longer keeps its earlier model until it ends.
bool IsResultOf(const io::Path& model, const JobProto& job, int64_t reached) {
  try {
    const io::TensorFile file = ReadWeights(model);
    const JobProto trained = JobOf(file, model.string());
    return ReadModelInfo(file, model.string()).step >= reached &&
           trained.train_steps() == job.train_steps() &&
           trained.train_epochs() == job.train_epochs();
  } catch (const InputError&) {
    return false;
  }
}

/// Nothing for a damaged file, which the parts of the page that need it will name.
std::optional<int64_t> StepOf(const io::Path& model) {
  try {
    return ReadModelInfo(io::ReadMetadata(model), model.string()).step;
  } catch (const InputError&) {
    return std::nullopt;
  }
}

}  // namespace

Run Run::Read(const io::Path& folder) {
  const io::Path job = folder / kResolvedJobName;
  Require(io::Exists(job),
          "{}: this is no run folder, as it has no {}; name what `singa train` wrote",
          folder.string(), kResolvedJobName);
  Run run{.name = folder.string()};
  run.reports = MetricsLog::Read(folder / RunFolder::kMetricsName, run.damaged_lines);
  run.job = ReadResolvedJob(job);
  Require(run.job.neuralnet().layer_size() > 0, "{}: the job has no layers", job.string());

  const CheckpointFolder checkpoints(folder / "checkpoint");
  const std::vector<int64_t> steps = checkpoints.Steps();
  const io::Path model = folder / kModelFileName;
  const int64_t reached =
      std::max(steps.empty() ? 0 : steps.back(), run.reports.empty() ? 0 : run.reports.back().step);
  const std::optional<int64_t> refit = RefitAfter(model);
  run.finished = refit ? *refit >= reached : IsResultOf(model, run.job, reached);
  if (!run.finished && !steps.empty()) {
    run.weights = checkpoints.PathOf(steps.back()) / kModelFileName;
  } else if (io::Exists(model)) {
    run.refitted = refit.has_value();
    // A refit has seen the validation samples, so the page is about the model that has not.
    run.weights = BestBesideRefit(model).value_or(ModelPathIn(folder));
    if (run.finished && run.weights != model) run.best_step = StepOf(run.weights);
  }
  return run;
}

const Report* Run::LastOf(std::string_view phase) const {
  for (const Report& report : std::views::reverse(reports)) {
    if (report.phase == phase) return &report;
  }
  return nullptr;
}

const Report* Run::ResultOf(std::string_view phase) const {
  const auto best = std::ranges::find_if(reports, [&](const Report& report) {
    return phase != "train" && report.phase == phase && report.step == best_step;
  });
  return best != reports.end() ? &*best : LastOf(phase);
}

}  // namespace singa::report
