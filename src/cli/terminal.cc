#include "cli/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace singa::cli {
namespace {

bool StderrIsTerminal() {
  const char* const kind = std::getenv("TERM");
  return isatty(STDERR_FILENO) == 1 && (kind == nullptr || std::string_view(kind) != "dumb");
}

/// A log that cannot be written does not stop the run.
class Stderr final : public ProgressDisplay {
 public:
  void Print(const std::string& line) override {
    DrawBar("");
    std::fprintf(stderr, "%s\n", line.c_str());
  }

  /// A bar bypasses the filter of MakeStreamsPrintable.
  void DrawBar(const std::string& bar) override {
    if (has_bar_.exchange(!bar.empty()) || !bar.empty())
      dprintf(STDERR_FILENO, "\r%s\x1b[K", bar.c_str());
  }

  int columns() const override {
    if (!terminal_) return 0;
    winsize size{};
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
  }

 private:
  const bool terminal_ = StderrIsTerminal();
  std::atomic<bool> has_bar_ = false;
};

}  // namespace

std::shared_ptr<ProgressDisplay> StderrDisplay() {
  static const auto display = std::make_shared<Stderr>();
  return display;
}

}  // namespace singa::cli
