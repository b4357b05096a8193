#include <fmt/core.h>

#include <chrono>
#include <memory>
#include <mutex>

#include "core/units.h"
#include "singa/tools/progress.h"
#include "tools/progress/lines.h"

namespace singa {
namespace {

/// It prints whole lines, ever more rarely, so that they suit a log as well as a terminal.
class CheckPrinter {
 public:
  explicit CheckPrinter(std::shared_ptr<ProgressDisplay> display) : display_(std::move(display)) {}

  void Show(const CheckProgress& progress) {
    const std::scoped_lock lock(mutex_);
    const Clock::time_point now = Clock::now();
    if (progress.done == 0) {
      started_ = now;
      next_ = std::chrono::seconds(2);
      display_->Print(
          fmt::format("Checking {} pictures of {}", FormatCount(progress.total), progress.source));
    } else if (now - started_ >= next_) {
      const std::chrono::duration<double> elapsed = now - started_;
      next_ = elapsed + std::min<std::chrono::duration<double>>(elapsed, std::chrono::seconds(30));
      const double left =
          static_cast<double>(progress.total) / static_cast<double>(progress.done) - 1;
      display_->Print(fmt::format("Checked {} of {}, {} left", FormatCount(progress.done),
                                  FormatCount(progress.total), FormatDuration(elapsed * left)));
    }
  }

 private:
  using Clock = std::chrono::steady_clock;

  const std::shared_ptr<ProgressDisplay> display_;
  std::mutex mutex_;  // Guards the rest.
  Clock::time_point started_;
  std::chrono::duration<double> next_{};
};

}  // namespace

DataObserver ShowDataChecksOn(std::shared_ptr<ProgressDisplay> display) {
  const auto printer = std::make_shared<CheckPrinter>(display);
  return {.on_progress = [printer](const CheckProgress& progress) { printer->Show(progress); },
          .on_notice = [display = std::move(display)](
                           const std::string& notice) { display->Print(FormatNotice(notice)); }};
}

}  // namespace singa
