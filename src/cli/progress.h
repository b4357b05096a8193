#pragma once

#include <chrono>
#include <string>

#include "singa/job/driver.h"

namespace singa::cli {

/// Shows a run on stderr: on a terminal, a bar under the reports, and otherwise plain lines.
class Progress {
 public:
  Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { EraseBar(); }

  void Start(const RunStart& run);
  const RunStart& run() const { return run_; }
  void Step(int64_t steps_done, double loss);
  void Show(const Report& report);
  /// Prints a line above the bar. A log that cannot be written does not stop the run.
  void Say(const std::string& line);

  std::chrono::duration<double> elapsed() const { return Clock::now() - started_; }
  /// The mean time from one step to the next, with all that happens between them.
  std::chrono::duration<double, std::milli> step_time() const;

 private:
  using Clock = std::chrono::steady_clock;

  /// As in "2,510 samples/s, 1m 05s left".
  std::string Pace() const;
  void DrawBar();
  void EraseBar();

  bool terminal_;
  bool bar_drawn_ = false;
  RunStart run_;
  int64_t step_ = 0;
  double loss_ = 0;  // Smoothed.
  Clock::time_point started_ = Clock::now();
  Clock::time_point first_step_at_, last_step_at_, drawn_at_;
};

}  // namespace singa::cli
