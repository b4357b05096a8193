#include "support/command.h"

#include <fcntl.h>
#include <pty.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <system_error>
#include <utility>

namespace singa::test {
namespace {

constexpr unsigned kHangSeconds = 120;

void Check(bool succeeded, const char* call) {
  if (!succeeded) throw std::system_error(errno, std::generic_category(), call);
}

std::vector<char*> Pointers(Strings& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  std::ranges::transform(strings, pointers.begin(), [](std::string& s) { return s.data(); });
  return pointers;
}

bool ReadSome(int file, std::string& text) {
  std::array<char, 4096> chunk{};
  const ssize_t got = read(file, chunk.data(), chunk.size());
  if (got > 0) text.append(chunk.data(), got);
  return got > 0;
}

}  // namespace

Command::Command(const std::string& arguments, const Launch& launch)
    : Command(Split(arguments, ' '), launch) {}

Command::Command(const Strings& arguments, const Launch& launch)
    : out_(memfd_create("stdout", MFD_CLOEXEC)) {
  Check(out_ >= 0, "memfd_create");
  std::array<int, 2> err{};
  Check(launch.terminal ? openpty(err.data(), &err[1], nullptr, nullptr, nullptr) == 0
                        : pipe2(err.data(), O_CLOEXEC) == 0,
        "stderr");
  err_ = err[0];

  Strings words = arguments;
  const bool faulty = std::ranges::any_of(launch.environment, [](const std::string& entry) {
    return entry.starts_with("SINGA_FAULTS=");
  });
  words.insert(words.begin(), faulty ? SINGA_COMMAND_WITH_FAULTS : SINGA_COMMAND);
  words.insert(words.begin(), launch.launcher.begin(), launch.launcher.end());
  Strings environment = launch.environment;
  for (char* const* entry = environ; *entry != nullptr; ++entry) {
    const std::string inherited = *entry;
    const auto overrides = [&](const std::string& own) {
      return own.starts_with(inherited.substr(0, inherited.find('=') + 1));
    };
    if (std::ranges::none_of(launch.environment, overrides)) environment.push_back(inherited);
  }
  const std::vector<char*> argv = Pointers(words);
  const std::vector<char*> envp = Pointers(environment);
  const rlimit limit{launch.file_size_limit, launch.file_size_limit};

  id_ = fork();
  if (id_ == 0) {  // This process has threads, so the child must not allocate.
    dup2(out_, STDOUT_FILENO);
    dup2(err[1], STDERR_FILENO);
    if (limit.rlim_cur != RLIM_INFINITY) setrlimit(RLIMIT_FSIZE, &limit);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    alarm(kHangSeconds);
    execve(argv.front(), argv.data(), envp.data());
    _exit(127);
  }
  Check(id_ > 0, "fork");
  close(err[1]);
}

Command::~Command() {
  if (id_ > 0) {
    kill(id_, SIGKILL);
    waitpid(id_, nullptr, 0);
  }
  close(out_);
  close(err_);
}

bool Command::WaitFor(const std::string& text) {
  while (outcome_.err.find(text) == std::string::npos) {
    if (!ReadSome(err_, outcome_.err)) return false;
  }
  return true;
}

void Command::Signal(int signal) const { Check(id_ > 0 && kill(id_, signal) == 0, "kill"); }

Outcome Command::Finish() {
  while (ReadSome(err_, outcome_.err)) {
  }
  int status = 0;
  Check(id_ > 0 && waitpid(std::exchange(id_, -1), &status, 0) > 0, "waitpid");
  outcome_.status = WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
  lseek(out_, 0, SEEK_SET);
  while (ReadSome(out_, outcome_.out)) {
  }
  return outcome_;
}

}  // namespace singa::test
