#include "cli/progress.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "cli/format.h"
#include "cli/terminal/terminal.h"

namespace singa::cli {

Progress::Progress() : terminal_(StderrIsTerminal()) {}

void Progress::Start(const RunStart& run) {
  if (run_.device.empty()) started_ = Clock::now();  // Otherwise this is a restart.
  run_ = run;
  step_ = run.step;
  const double epochs = static_cast<double>(run.train_steps) *
                        static_cast<double>(run.samples_per_step) /
                        static_cast<double>(run.samples_per_epoch);
  Say(fmt::format("Training \"{}\" on {} into {}", run.name, run.device_description,
                  run.folder.string()));
  if (!run.cluster.empty()) Say(run.cluster);
  Say(fmt::format("{} parameters; {} step{} of {} samples, {:.3g} epochs{}",
                  FormatCount(run.params), FormatCount(run.train_steps),
                  run.train_steps == 1 ? "" : "s", run.samples_per_step, epochs,
                  run.resumed ? fmt::format("; resuming at step {}", run.step) : ""));
}

void Progress::Step(int64_t steps_done, double loss) {
  const int64_t seen = steps_done - run_.step;
  step_ = steps_done;
  loss_ += (loss - loss_) / static_cast<double>(std::min<int64_t>(seen, 20));
  last_step_at_ = Clock::now();
  if (seen == 1) first_step_at_ = last_step_at_;
  if (terminal_ && last_step_at_ - drawn_at_ >= std::chrono::milliseconds(100)) DrawBar();
}

void Progress::Show(const Report& report) {
  const bool training = report.phase == "train";
  if (training && terminal_) return;  // The bar has the loss, and metrics.jsonl has the rest.
  const std::string pace = training && step_ < run_.train_steps ? Pace() : "";
  Say(report.ToString() + (pace.empty() ? "" : "  " + pace));
}

void Progress::Say(const std::string& line) {
  EraseBar();
  std::fprintf(stderr, "%s\n", line.c_str());
}

std::chrono::duration<double, std::milli> Progress::step_time() const {
  // The first step is left out, as it pays for page faults.
  const int64_t steps = std::max<int64_t>(1, step_ - run_.step - 1);
  return (last_step_at_ - first_step_at_) / static_cast<double>(steps);
}

std::string Progress::Pace() const {
  const std::chrono::duration<double> step = step_time();
  if (step.count() <= 0) return "";
  return fmt::format(
      "{} samples/s, {} left",
      FormatCount(std::llround(static_cast<double>(run_.samples_per_step) / step.count())),
      FormatDuration(step * (run_.train_steps - step_)));
}

void Progress::DrawBar() {
  const std::string figures =
      fmt::format(" {}/{}  loss {:.4g}  {}", step_, run_.train_steps, loss_, Pace());
  const int width = TerminalWidth() - 1;
  // The bar's length leaves room for the longest figures, so that it does not jitter.
  const size_t longest = std::max(figures.size(), 2 * std::to_string(run_.train_steps).size() + 53);
  const int cells = std::clamp(width - 2 - static_cast<int>(longest), 0, 40);
  const auto filled = static_cast<int>(cells * step_ / std::max<int64_t>(1, run_.train_steps));
  std::string line =
      cells > 0 ? fmt::format("[{:#<{}}{:-<{}}]", "", filled, "", cells - filled) : "";
  line += figures;
  if (std::ssize(line) > width)  // Without half a figure.
    line.resize(std::min<size_t>(line.rfind("  ", width), width));
  dprintf(STDERR_FILENO, "\r%s\x1b[K", line.c_str());
  bar_drawn_ = true;
  drawn_at_ = last_step_at_;
}

void Progress::EraseBar() {
  if (bar_drawn_) dprintf(STDERR_FILENO, "\r\x1b[K");
  bar_drawn_ = false;
  drawn_at_ = {};
}

}  // namespace singa::cli
