#include "cli/child_process.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <utility>

#include "singa/core/error.h"

namespace singa::cli {
namespace {

constexpr int kReportFile = 3;

[[noreturn]] void FailWith(int error, const char* doing) {
  throw Error(fmt::format("cannot {}: {}", doing, std::strerror(error)));
}

}  // namespace

ChildProcess::ChildProcess(std::vector<std::string> arguments) {
  std::signal(SIGCHLD, SIG_DFL);  // If it is ignored, an exit status is thrown away.
  arguments.insert(arguments.begin(), "singa");
  std::vector<char*> argv(arguments.size() + 1);
  std::ranges::transform(arguments, argv.begin(), [](std::string& word) { return word.data(); });

  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) FailWith(errno, "make a pipe");
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], kReportFile);
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  const int error = posix_spawn(&id_, "/proc/self/exe", &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  if (error != 0) {
    close(ends[0]);
    FailWith(error, "start a child process");
  }
  reports_ = ends[0];
}

ChildProcess::~ChildProcess() {
  if (id_ > 0) {
    kill(id_, SIGKILL);
    waitpid(id_, nullptr, 0);
  }
  close(reports_);
}

std::optional<std::string> ChildProcess::ReadReport(std::chrono::duration<double> patience) {
  while (id_ > 0 && unread_.find('\n') == std::string::npos) {
    pollfd wanted{.fd = reports_, .events = POLLIN};
    const int ready = poll(&wanted, 1, static_cast<int>(1000 * patience.count()));
    if (ready == 0) {
      kill(id_, SIGKILL);
      Reap();
      failure_ = fmt::format("was killed after {} s without an answer", patience.count());
      break;
    }
    std::array<char, 4096> chunk{};
    const ssize_t got = ready > 0 ? read(reports_, chunk.data(), chunk.size()) : -1;
    if (got < 0 && errno != EINTR) FailWith(errno, "read from a child process");
    if (got == 0) Reap();
    if (got > 0) unread_.append(chunk.data(), got);
  }
  const size_t end = unread_.find('\n');
  if (end == std::string::npos) return std::nullopt;
  std::string line = unread_.substr(0, end);
  unread_.erase(0, end + 1);
  return line;
}

void ChildProcess::Reap() {
  int status = 0;
  if (waitpid(std::exchange(id_, -1), &status, 0) < 0) FailWith(errno, "wait for a child process");
  if (WIFSIGNALED(status)) {
    failure_ = fmt::format("died of signal {} ({})", WTERMSIG(status), strsignal(WTERMSIG(status)));
  } else if (WEXITSTATUS(status) != 0) {
    failure_ = fmt::format("exited with status {}", WEXITSTATUS(status));
  }
}

void ChildProcess::FollowParent() { prctl(PR_SET_PDEATHSIG, SIGKILL); }

void ChildProcess::Report(const std::string& line) {
  if (dprintf(kReportFile, "%s\n", line.c_str()) < 0) FailWith(errno, "report to the parent");
}

}  // namespace singa::cli
