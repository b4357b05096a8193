#pragma once

#include <sys/types.h>

#include <chrono>
#include <optional>
#include <string>
#include <vector>

namespace singa::cli {

/// Another run of this program, which reports to this one a line at a time. What it prints goes to
/// stderr, so that no library's output can be taken for a report.
class ChildProcess {
 public:
  /// Throws Error if it cannot be started.
  explicit ChildProcess(std::vector<std::string> arguments);
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  /// Kills it, unless it has ended.
  ~ChildProcess();

  /// Its next report, or nothing once it has ended. It is killed if it stays silent for `patience`.
  std::optional<std::string> ReadReport(std::chrono::duration<double> patience);
  /// After the last report: how it ended, as in "exited with status 3". Empty for status 0.
  const std::string& failure() const { return failure_; }

  /// For the child. It then ends when its parent does, even if it hangs.
  static void FollowParent();
  /// For the child. Throws Error if nobody listens.
  static void Report(const std::string& line);

 private:
  void Reap();

  pid_t id_ = -1;
  int reports_ = -1;
  std::string unread_, failure_;
};

}  // namespace singa::cli
