#include "cli/terminal/check_progress.h"

#include <fmt/core.h>

#include <chrono>
#include <cstdio>
#include <memory>
#include <mutex>

#include "cli/format.h"
#include "singa/data/observer.h"

namespace singa::cli {
namespace {

/// It prints whole lines, ever more rarely, so that they suit a log as well as a terminal.
class CheckPrinter {
 public:
  void Show(const CheckProgress& progress) {
    const std::scoped_lock lock(mutex_);
    const Clock::time_point now = Clock::now();
    if (progress.done == 0) {
      started_ = now;
      next_ = std::chrono::seconds(2);
      Say(fmt::format("Checking {} pictures of {}", FormatCount(progress.total), progress.source));
    } else if (now - started_ >= next_) {
      const std::chrono::duration<double> elapsed = now - started_;
      next_ = elapsed + std::min<std::chrono::duration<double>>(elapsed, std::chrono::seconds(30));
      const double left =
          static_cast<double>(progress.total) / static_cast<double>(progress.done) - 1;
      Say(fmt::format("Checked {} of {}, {} left", FormatCount(progress.done),
                      FormatCount(progress.total), FormatDuration(elapsed * left)));
    }
  }

 private:
  using Clock = std::chrono::steady_clock;

  static void Say(const std::string& line) { std::fprintf(stderr, "%s\n", line.c_str()); }

  std::mutex mutex_;  // Guards the rest.
  Clock::time_point started_;
  std::chrono::duration<double> next_{};
};

}  // namespace

void ShowDataChecks() {
  const auto printer = std::make_shared<CheckPrinter>();
  ObserveData({.on_progress = [printer](const CheckProgress& progress) { printer->Show(progress); },
               .on_notice = PrintNotice});
}

}  // namespace singa::cli
