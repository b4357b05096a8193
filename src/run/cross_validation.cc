#include <algorithm>
#include <cmath>

#include "config/job_origin.h"
#include "core/check.h"
#include "data/format.h"
#include "io/prototxt/prototxt.h"
#include "net/passes/passes.h"
#include "run/evaluate_saved.h"
#include "run/run_folder.h"
#include "singa/job/driver.h"

namespace singa {
namespace {

void KeepToPhase(LayerProto& input, Phase phase) {
  input.clear_include();
  input.clear_exclude();
  input.add_include(phase);
}

/// Returns the job with the fold for its test data.
Job JobOfFold(const Job& job, const FoldProto& fold) {
  JobProto proto = job.proto();
  proto.clear_test_steps();
  auto& layers = *proto.mutable_neuralnet()->mutable_layer();
  layers.Clear();
  std::vector<std::pair<std::string, std::shared_ptr<DataSource>>> feeds;
  for (int i = 0; i < job.proto().neuralnet().layer_size(); ++i) {
    const LayerProto& layer = job.proto().neuralnet().layer(i);
    const bool trains = InPhase(layer, kTrain);
    if (IsInput(layer) && !trains && std::ranges::count(layer.include(), kVal) == 0) continue;
    LayerProto& own = *layers.Add() = layer;
    if (!IsInput(layer)) continue;
    KeepToPhase(own, trains ? kTrain : kVal);
    const auto feed = std::ranges::find(job.feeds(), i, &JobFeed::layer);
    for (const char* phase : trains ? std::vector{"@train", "@test"} : std::vector{"@val"}) {
      if (feed != job.feeds().end()) feeds.emplace_back(layer.name() + phase, feed->data);
    }
    if (!trains) continue;
    *own.mutable_store_conf()->mutable_fold() = fold;
    LayerProto& tested = *layers.Add() = own;
    KeepToPhase(tested, kTest);
    tested.clear_augment_conf();
    StoreProto& store = *tested.mutable_store_conf();
    store.clear_validation_fraction();
    store.clear_validation_split();
    store.clear_shuffle();
    store.clear_random_skip();
  }
  Job made = Job::FromString(io::PrintPrototxt(proto), {},
                             fmt::format("fold {} of {}", fold.number(), job.origin().source));
  for (const auto& [input, data] : feeds) made = made.WithData(input, data);
  return made;
}

/// Returns its metrics, with the errors of real targets.
std::vector<Metric> ScoresOf(const Report& report) {
  std::vector<Metric> scores = report.metrics;
  for (const TargetResult& target :
       report.Find("rmse") ? std::vector<TargetResult>() : report.targets) {
    const std::string owner = report.targets.size() > 1 ? target.name : "";
    scores.insert(scores.end(), {{JoinPath(owner, "mae"), target.mae},
                                 {JoinPath(owner, "rmse"), target.rmse},
                                 {JoinPath(owner, "r2"), target.r2}});
  }
  return scores;
}

std::vector<CrossValidation::Summary> Summarize(std::span<const Report> folds) {
  std::map<std::string, std::vector<double>> values;
  for (const Report& fold : folds) {
    for (const Metric& score : ScoresOf(fold)) values[score.name].push_back(score.value);
  }
  const auto count = static_cast<double>(folds.size());
  std::vector<CrossValidation::Summary> summaries;
  for (const Metric& score : ScoresOf(folds.front())) {
    if (values[score.name].size() != folds.size()) continue;
    CrossValidation::Summary& summary = summaries.emplace_back(score.name);
    for (const double value : values[score.name]) summary.mean += value / count;
    double squares = 0;
    for (const double value : values[score.name])
      squares += (value - summary.mean) * (value - summary.mean);
    summary.deviation = std::sqrt(squares / (count - 1));
  }
  return summaries;
}

}  // namespace

CrossValidation Driver::CrossValidate(int folds, const RunOptions& options) const {
  constexpr int kMostFolds = 1000;
  Require(folds >= 2 && folds <= kMostFolds,
          "a cross-validation has from 2 to {} folds, and not {}", kMostFolds, folds);
  std::vector<const LayerProto*> inputs;
  for (const LayerProto& layer : job_.proto().neuralnet().layer()) {
    if (IsInput(layer) && InPhase(layer, kTrain)) inputs.push_back(&layer);
  }
  Require(inputs.size() == 1 && !data::IsText(*inputs.front()) && !data::IsRandom(*inputs.front()),
          "{}: a cross-validation needs one training input, which is neither a text nor random",
          job_.Locate("neuralnet"));
  CrossValidation result{.folder = RunFolderOf(job_.proto(), options.folder)};
  FoldProto fold;
  fold.set_count(folds);
  for (int number = 1; number <= folds; ++number) {
    fold.set_number(number);
    const Job job = JobOfFold(job_, fold);
    RunOptions own = options;
    own.folder = result.folder / fmt::format("fold{}", number);
    const RunResult run = Driver(job, device_, cluster_).Train(own);
    if (!run.finished) return result;
    if (!run.leader) continue;
    // Only the run itself can read data that a program has fed it.
    result.folds.push_back(job.feeds().empty() ? TestModelOfRun(run.model, device_)
                                               : run.test.value_or(Report()));
  }
  result.finished = true;
  if (!result.folds.empty()) result.metrics = Summarize(result.folds);
  return result;
}

}  // namespace singa
