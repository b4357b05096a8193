#include <fmt/core.h>

#include <atomic>
#include <csignal>
#include <fstream>

#include "cli/commands.h"
#include "cli/format.h"
#include "cli/progress.h"

namespace singa::cli {
namespace {

std::atomic<bool> stop_requested = false;
std::atomic<int> stop_signal = 0;

void RequestStop(int signal) {
  stop_signal = signal;
  stop_requested = true;
}

void HandleSignals() {
  struct sigaction action{};
  action.sa_handler = RequestStop;
  action.sa_flags = SA_RESTART;
  sigaction(SIGTERM, &action, nullptr);
  sigaction(SIGUSR1, &action, nullptr);
  struct sigaction hangup{};
  sigaction(SIGHUP, nullptr, &hangup);
  if (hangup.sa_handler != SIG_IGN) sigaction(SIGHUP, &action, nullptr);  // As nohup leaves it.
  action.sa_flags |= static_cast<int>(SA_RESETHAND);  // A second Ctrl-C ends the process at once.
  sigaction(SIGINT, &action, nullptr);
  // Ctrl-C also ends a `tee` that the log is piped to, and the checkpoint must still be saved.
  std::signal(SIGPIPE, SIG_IGN);
}

ExistingRun ExistingRunOf(const Arguments& arguments) {
  if (arguments.resume) return ExistingRun::kResume;
  if (arguments.move_aside) return ExistingRun::kMoveAside;
  return arguments.overwrite ? ExistingRun::kOverwrite : ExistingRun::kRefuse;
}

Json ToJson(const RunResult& result, const Progress& progress) {
  Json json = {{"finished", result.finished},
               {"step", result.step},
               {"device", progress.run().device},
               {"device_description", progress.run().device_description},
               {"cluster", progress.run().cluster},
               {"restarts", result.restarts},
               {"seconds", progress.elapsed().count()},
               {"mean_ms_per_step", progress.step_time().count()},
               {"data_wait_share", result.data_wait_share},
               {"stopped_early", result.stopped_early},
               {"checkpoint", result.checkpoint.string()}};
  if (result.finished) json["model"] = result.model.string();
  if (result.validation) json["val"] = Json::parse(result.validation->ToJson());
  if (result.test) json["test"] = Json::parse(result.test->ToJson());
  return json;
}

int StatusOf(bool finished) {
  if (finished) return 0;
  return stop_signal == SIGINT ? kExitInterrupted : kExitStopped;
}

int PrintFolds(const CrossValidation& result, const Arguments& arguments) {
  if (!result.finished) PrintNotice("the cross-validation has stopped; continue with --resume");
  if (result.finished && result.folds.empty()) return 0;  // Another process has the results.
  Json json = {
      {"finished", result.finished}, {"folder", result.folder.string()}, {"folds", Json::array()}};
  std::vector<std::vector<std::string>> rows = {{"Metric", "Mean", "Std"}};
  for (const auto& [name, mean, deviation] : result.metrics) {
    json["metrics"][name] = {{"mean", mean}, {"std", deviation}};
    rows.push_back({name, fmt::format("{:.5g}", mean), fmt::format("{:.3g}", deviation)});
  }
  for (const Report& fold : result.folds) {
    json["folds"].push_back(Json::parse(fold.ToJson()));
    if (!arguments.json) fmt::print("Fold {}: {}\n", json["folds"].size(), fold.ToString());
  }
  if (arguments.json) {
    fmt::print("{}\n", ToLine(json));
  } else if (result.finished) {
    fmt::print("\n");
    PrintTable(rows, 1);
  }
  return StatusOf(result.finished);
}

}  // namespace

void Log(const Arguments& arguments, const Report& report) {
  if (arguments.log.empty()) return;
  std::error_code ignored;
  std::filesystem::create_directories(arguments.log.parent_path(), ignored);
  if (!(std::ofstream(arguments.log, std::ios::app) << report.ToString() << '\n' << std::flush)) {
    PrintNotice("cannot write to " + arguments.log.string());
  }
}

int Train(const Arguments& arguments) {
  HandleSignals();
  Progress progress;
  int64_t last_step = 0;
  const Driver driver(ReadJob(arguments), arguments.device, arguments.cluster);
  const RunOptions options = {
      .folder = arguments.out,
      .existing = ExistingRunOf(arguments),
      .stop = &stop_requested,
      .on_start =
          [&](const RunStart& run) {
            last_step = run.train_steps;
            progress.Start(run);
          },
      .on_step = [&](const RunProgress& now) { progress.Step(now.step, now.loss); },
      .on_report =
          [&](const Report& report) {
            Log(arguments, report);
            // The last evaluation is the result, which goes to stdout.
            if (report.phase == "train" || report.step < last_step) progress.Show(report);
          },
      .on_notice = PrintNotice};
  if (arguments.folds > 0)
    return PrintFolds(driver.CrossValidate(arguments.folds, options), arguments);
  const RunResult result = driver.Train(options);

  const int status = StatusOf(result.finished);
  if (!result.leader) return status;
  if (result.stopped_early)
    progress.Say(
        fmt::format("Validation has stopped improving, so the run ends at step {}", result.step));
  if (result.validation && result.validation->step != result.step)
    progress.Say(fmt::format("The best validation was at step {}", result.validation->step));
  if (result.finished) {
    progress.Say(fmt::format("Done in {}. The model is {}", FormatDuration(progress.elapsed()),
                             result.model.string()));
  } else if (result.checkpoint.empty()) {
    progress.Say("Stopped before the first step; the folder is as it was");
  } else {
    progress.Say(fmt::format("Stopped at step {} and saved {}; continue with --resume", result.step,
                             result.checkpoint.string()));
  }
  if (arguments.json) {
    fmt::print("{}\n", ToLine(ToJson(result, progress)));
  } else {
    if (result.validation) fmt::print("{}\n", result.validation->ToString());
    if (result.test) fmt::print("{}\n", result.test->ToString());
  }
  return status;
}

}  // namespace singa::cli
