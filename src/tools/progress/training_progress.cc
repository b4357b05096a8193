#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

#include "core/units.h"
#include "singa/tools/progress.h"
#include "tools/progress/lines.h"

namespace singa {
namespace {

using ResultJson = nlohmann::ordered_json;

std::string OnOneLine(const ResultJson& json) {
  return json.dump(-1, ' ', false, ResultJson::error_handler_t::replace);
}

}  // namespace

TrainingProgress::TrainingProgress(std::shared_ptr<ProgressDisplay> display)
    : display_(std::move(display)), has_bar_(display_ && display_->columns() > 0) {}

TrainingProgress::~TrainingProgress() {
  if (has_bar_) display_->DrawBar("");
}

void TrainingProgress::Start(const RunStart& run) {
  if (run_.device.empty()) started_ = Clock::now();  // Otherwise this is a restart.
  run_ = run;
  step_ = run.step;
  const double epochs = static_cast<double>(run.train_steps) *
                        static_cast<double>(run.samples_per_step) /
                        static_cast<double>(run.samples_per_epoch);
  Print(fmt::format("Training \"{}\" on {} into {}", run.name, run.device_description,
                    run.folder.string()));
  if (!run.cluster.empty()) Print(run.cluster);
  Print(fmt::format("{} trainable parameters; {} step{} of {} samples, {:.3g} epoch{}{}",
                    FormatCount(run.params), FormatCount(run.train_steps),
                    run.train_steps == 1 ? "" : "s", run.samples_per_step, epochs,
                    fmt::format("{:.3g}", epochs) == "1" ? "" : "s",
                    run.resumed ? fmt::format("; resuming at step {}", run.step) : ""));
}

void TrainingProgress::Step(const RunProgress& progress) {
  const int64_t seen = progress.step - run_.step;
  step_ = progress.step;
  loss_ += (progress.loss - loss_) / static_cast<double>(std::min<int64_t>(seen, 20));
  last_step_at_ = Clock::now();
  if (seen == 1) first_step_at_ = last_step_at_;
  if (has_bar_ && last_step_at_ - drawn_at_ >= kTimeBetweenBars) DrawBar();
}

void TrainingProgress::Show(const Report& report) {
  const bool training = report.phase == "train";
  // The bar has the loss, and metrics.jsonl has the rest.
  if (training ? has_bar_ : report.step >= run_.train_steps) return;
  const std::string pace = training && step_ < run_.train_steps ? Pace() : "";
  Print(report.ToString() + (pace.empty() ? "" : "  " + pace));
}

void TrainingProgress::Finish(const RunResult& result) {
  if (!result.leader) return;
  // Before a refit, a notice has said how validation ended.
  if (result.stopped_early && !result.refitted)
    Print(fmt::format("Validation has stopped improving, so the run ends at step {}", result.step));
  if (result.validation && result.validation->step != result.step && !result.refitted)
    Print(fmt::format("The best validation was at step {}", result.validation->step));
  if (result.finished) {
    Print(fmt::format("Done in {}. The model is {}", FormatDuration(Clock::now() - started_),
                      result.model.string()));
  } else if (result.checkpoint.empty()) {
    Print("Stopped before the first step; the folder is as it was");
  } else {
    Print(fmt::format("Stopped at step {} and saved {}; continue with --resume", result.step,
                      result.checkpoint.string()));
  }
}

std::string TrainingProgress::ToJson(const RunResult& result) const {
  ResultJson json = {{"finished", result.finished},
                     {"step", result.step},
                     {"device", run_.device},
                     {"device_description", run_.device_description},
                     {"cluster", run_.cluster},
                     {"restarts", result.restarts},
                     {"seconds", std::chrono::duration<double>(Clock::now() - started_).count()},
                     {"mean_ms_per_step", StepTime().count()},
                     {"data_wait_share", result.data_wait_share},
                     {"stopped_early", result.stopped_early},
                     {"folder", run_.folder.string()},
                     {"checkpoint", result.checkpoint.string()}};
  if (result.refitted) json["refitted"] = true;
  if (result.finished) json["model"] = result.model.string();
  if (result.validation) json["val"] = ResultJson::parse(result.validation->ToJson());
  if (result.test) json["test"] = ResultJson::parse(result.test->ToJson());
  return OnOneLine(json);
}

std::string TrainingProgress::ToJson(const CrossValidation& result) {
  ResultJson json = {{"finished", result.finished},
                     {"folder", result.folder.string()},
                     {"folds", ResultJson::array()}};
  for (const auto& [name, mean, deviation] : result.metrics)
    json["metrics"][name] = {{"mean", mean}, {"std", deviation}};
  for (const Report& fold : result.folds) json["folds"].push_back(ResultJson::parse(fold.ToJson()));
  return OnOneLine(json);
}

void TrainingProgress::Print(const std::string& line) {
  if (display_) display_->Print(line);
  drawn_at_ = {};
}

std::chrono::duration<double, std::milli> TrainingProgress::StepTime() const {
  // The first step is left out, as it pays for page faults.
  const int64_t steps = std::max<int64_t>(1, step_ - run_.step - 1);
  return (last_step_at_ - first_step_at_) / static_cast<double>(steps);
}

std::string TrainingProgress::Pace() const {
  const std::chrono::duration<double> step = StepTime();
  if (step.count() <= 0) return "";
  return fmt::format(
      "{} samples/s, {} left",
      FormatCount(std::llround(static_cast<double>(run_.samples_per_step) / step.count())),
      FormatDuration(step * (run_.train_steps - step_)));
}

void TrainingProgress::DrawBar() {
  display_->DrawBar(
      FormatBar(static_cast<double>(step_) / static_cast<double>(run_.train_steps),
                fmt::format("{}/{}  loss {:.4g}  {}", step_, run_.train_steps, loss_, Pace()),
                2 * std::to_string(run_.train_steps).size() + 52, display_->columns()));
  drawn_at_ = last_step_at_;
}

}  // namespace singa
