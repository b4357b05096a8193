#include "cli/terminal/download_bar.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <memory>
#include <mutex>

#include "cli/format.h"
#include "cli/terminal/terminal.h"
#include "singa/io/hub.h"

namespace singa::cli {
namespace {

std::string FormatFileSize(uint64_t bytes) {
  return bytes < (1 << 20) ? FormatCount(static_cast<int64_t>(bytes)) + " bytes"
                           : fmt::format("{:.1f} MiB", Mebibytes(bytes));
}

class DownloadBar {
 public:
  void Show(const DownloadProgress& progress) {
    const std::scoped_lock lock(mutex_);
    if (progress.stage == DownloadProgress::Stage::kRunning) {
      if (terminal_ && Clock::now() - drawn_at_ >= std::chrono::milliseconds(100)) Draw(progress);
      return;
    }
    Erase();
    if (progress.stage != DownloadProgress::Stage::kStarted) return;
    started_ = Clock::now();
    first_byte_ = progress.bytes;
    const std::string line =
        fmt::format("Downloading {} of hf:{}, {}{}", progress.file, progress.repository,
                    FormatFileSize(progress.total_bytes),
                    progress.bytes > 0 ? "; resuming after " + FormatFileSize(progress.bytes) : "");
    std::fprintf(stderr, "%s\n", line.c_str());
  }

  void Notice(const std::string& notice) {
    const std::scoped_lock lock(mutex_);
    Erase();
    PrintNotice(notice);
  }

 private:
  using Clock = std::chrono::steady_clock;

  /// The bar bypasses the filter of MakeStreamsPrintable, so it holds no name.
  void Draw(const DownloadProgress& progress) {
    constexpr int kLongestFigures = 52;
    drawn_at_ = Clock::now();
    if (progress.bytes < first_byte_) {  // The file has started over.
      first_byte_ = 0;
      started_ = drawn_at_;
    }
    const double done = Mebibytes(progress.bytes);
    const double total = Mebibytes(progress.total_bytes);
    const int width = TerminalWidth() - 1;
    const int cells = std::clamp(width - 2 - kLongestFigures, 0, 40);
    const auto filled = static_cast<int>(cells * done / total);
    std::string line =
        cells > 0 ? fmt::format("[{:#<{}}{:-<{}}] ", "", filled, "", cells - filled) : "";
    line += fmt::format("{:.1f}/{:.1f} MiB", done, total);
    const std::chrono::duration<double> elapsed = drawn_at_ - started_;
    if (elapsed.count() >= 0.5 && progress.bytes > first_byte_) {
      const double rate = Mebibytes(progress.bytes - first_byte_) / elapsed.count();
      line += fmt::format("  {:.1f} MiB/s, {} left", rate,
                          FormatDuration(std::chrono::duration<double>((total - done) / rate)));
    }
    if (std::ssize(line) > width)  // Without half a figure.
      line.resize(std::min<size_t>(line.rfind("  ", width), width));
    dprintf(STDERR_FILENO, "\r%s\x1b[K", line.c_str());
    drawn_ = true;
  }

  void Erase() {
    if (drawn_) dprintf(STDERR_FILENO, "\r\x1b[K");
    drawn_ = false;
    drawn_at_ = {};
  }

  const bool terminal_ = StderrIsTerminal();
  std::mutex mutex_;  // Guards the rest.
  bool drawn_ = false;
  uint64_t first_byte_ = 0;
  Clock::time_point started_, drawn_at_;
};

}  // namespace

void ShowDownloads() {
  const auto bar = std::make_shared<DownloadBar>();
  ObserveDownloads({.on_progress = [bar](const DownloadProgress& progress) { bar->Show(progress); },
                    .on_notice = [bar](const std::string& notice) { bar->Notice(notice); }});
}

}  // namespace singa::cli
