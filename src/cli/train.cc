#include <fmt/core.h>

#include <atomic>
#include <csignal>
#include <fstream>

#include "cli/commands.h"
#include "cli/format.h"
#include "cli/terminal.h"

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

int StatusOf(bool finished) {
  if (finished) return 0;
  return stop_signal == SIGINT ? kExitInterrupted : kExitStopped;
}

int PrintFolds(const CrossValidation& result, const Arguments& arguments) {
  if (!result.finished) PrintNotice("the cross-validation has stopped; continue with --resume");
  if (result.finished && result.folds.empty()) return 0;  // Another process has the results.
  if (arguments.json) {
    fmt::print("{}\n", TrainingProgress::ToJson(result));
    return StatusOf(result.finished);
  }
  for (size_t i = 0; i < result.folds.size(); ++i)
    fmt::print("Fold {}: {}\n", i + 1, result.folds[i].ToString());
  if (result.finished) {
    std::vector<std::vector<std::string>> rows = {{"Metric", "Mean", "Std"}};
    for (const auto& [name, mean, deviation] : result.metrics)
      rows.push_back({name, fmt::format("{:.5g}", mean), fmt::format("{:.3g}", deviation)});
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
  TrainingProgress progress(StderrDisplay());
  const Driver driver(ReadJob(arguments), arguments.device, arguments.cluster);
  const RunOptions options = {.folder = arguments.out,
                              .existing = ExistingRunOf(arguments),
                              .stop = &stop_requested,
                              .on_start = [&](const RunStart& run) { progress.Start(run); },
                              .on_step = [&](const RunProgress& now) { progress.Step(now); },
                              .on_report =
                                  [&](const Report& report) {
                                    Log(arguments, report);
                                    progress.Show(report);
                                  },
                              .on_notice = PrintNotice};
  if (arguments.folds > 0)
    return PrintFolds(driver.CrossValidate(arguments.folds, options), arguments);
  const RunResult result = driver.Train(options);

  const int status = StatusOf(result.finished);
  if (!result.leader) return status;
  progress.Finish(result);
  if (arguments.json) {
    fmt::print("{}\n", progress.ToJson(result));
  } else {
    if (result.validation) fmt::print("{}\n", result.validation->ToString());
    if (result.test) fmt::print("{}\n", result.test->ToString());
  }
  return status;
}

}  // namespace singa::cli
