#include <fmt/core.h>

#include <chrono>
#include <memory>
#include <mutex>

#include "core/units.h"
#include "singa/tools/progress.h"
#include "tools/progress/lines.h"

namespace singa {
namespace {

std::string FormatFileSize(uint64_t bytes) {
  return bytes < (1 << 20) ? FormatCount(static_cast<int64_t>(bytes)) + " bytes"
                           : fmt::format("{:.1f} MiB", Mebibytes(bytes));
}

class DownloadBar {
 public:
  explicit DownloadBar(std::shared_ptr<ProgressDisplay> display) : display_(std::move(display)) {}

  void Show(const DownloadProgress& progress) {
    const std::scoped_lock lock(mutex_);
    if (progress.stage == DownloadProgress::Stage::kRunning) {
      if (Clock::now() - drawn_at_ >= kTimeBetweenBars) Draw(progress);
      return;
    }
    display_->DrawBar("");
    drawn_at_ = {};
    if (progress.stage != DownloadProgress::Stage::kStarted) return;
    started_ = Clock::now();
    first_byte_ = progress.bytes;
    const std::string line =
        fmt::format("Downloading {} of hf:{}, {}{}", progress.file, progress.repository,
                    FormatFileSize(progress.total_bytes),
                    progress.bytes > 0 ? "; resuming after " + FormatFileSize(progress.bytes) : "");
    display_->Print(line);
  }

 private:
  using Clock = std::chrono::steady_clock;

  /// A bar is plain ASCII, so it holds no name.
  void Draw(const DownloadProgress& progress) {
    constexpr size_t kLongestFigures = 51;
    drawn_at_ = Clock::now();
    const int columns = display_->columns();
    if (columns == 0) return;
    if (progress.bytes < first_byte_) {  // The file has started over.
      first_byte_ = 0;
      started_ = drawn_at_;
    }
    const double done = Mebibytes(progress.bytes);
    const double total = Mebibytes(progress.total_bytes);
    std::string line = fmt::format("{:.1f}/{:.1f} MiB", done, total);
    const std::chrono::duration<double> elapsed = drawn_at_ - started_;
    if (elapsed.count() >= 0.5 && progress.bytes > first_byte_) {
      const double rate = Mebibytes(progress.bytes - first_byte_) / elapsed.count();
      line += fmt::format("  {:.1f} MiB/s, {} left", rate,
                          FormatDuration(std::chrono::duration<double>((total - done) / rate)));
    }
    display_->DrawBar(FormatBar(done / total, line, kLongestFigures, columns));
  }

  const std::shared_ptr<ProgressDisplay> display_;
  std::mutex mutex_;  // Guards the rest.
  uint64_t first_byte_ = 0;
  Clock::time_point started_, drawn_at_;
};

}  // namespace

DownloadObserver ShowDownloadsOn(std::shared_ptr<ProgressDisplay> display) {
  const auto bar = std::make_shared<DownloadBar>(display);
  return {.on_progress = [bar](const DownloadProgress& progress) { bar->Show(progress); },
          .on_notice = [display = std::move(display)](
                           const std::string& notice) { display->Print(FormatNotice(notice)); }};
}

}  // namespace singa
