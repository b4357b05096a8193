#include "comm/process/child_process.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <system_error>
#include <thread>
#include <utility>

#include "singa/core/error.h"

namespace singa::comm {
namespace {

constexpr int kParentDescriptor = 3;

/// A message follows its length.
using Length = uint32_t;

[[noreturn]] void FailWith(int error, const std::string& doing) {
  throw Error(fmt::format("cannot {}: {}", doing, std::generic_category().message(error)));
}

std::vector<char*> Pointers(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

}  // namespace

Conversation::~Conversation() { close(descriptor_); }

Conversation Conversation::WithParent() {
  // A grandchild that held it open would hide this process's end.
  fcntl(kParentDescriptor, F_SETFD, FD_CLOEXEC);
  return Conversation(kParentDescriptor);
}

bool Conversation::Send(const std::string& message) const {
  const auto length = static_cast<Length>(message.size());
  const std::string bytes =
      std::string(reinterpret_cast<const char*>(&length), sizeof(length)) + message;
  for (size_t sent = 0; sent < bytes.size();) {
    const ssize_t count = send(descriptor_, &bytes[sent], bytes.size() - sent, MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) return false;
    sent += std::max<ssize_t>(count, 0);
  }
  return true;
}

std::optional<std::string> Conversation::TakeMessage() {
  Length length = 0;
  if (unread_.size() < sizeof(length)) return std::nullopt;
  std::memcpy(&length, unread_.data(), sizeof(length));
  if (unread_.size() < sizeof(length) + length) return std::nullopt;
  std::string message = unread_.substr(sizeof(length), length);
  unread_.erase(0, sizeof(length) + length);
  return message;
}

std::optional<std::string> Conversation::Receive(std::chrono::milliseconds timeout) {
  for (;;) {
    if (std::optional<std::string> message = TakeMessage(); message || ended_) return message;
    pollfd wanted{.fd = descriptor_, .events = POLLIN};
    const int ready = poll(&wanted, 1, static_cast<int>(timeout.count()));
    if (ready == 0) return std::nullopt;
    std::array<char, 4096> chunk{};
    const ssize_t got = ready > 0 ? read(descriptor_, chunk.data(), chunk.size()) : -1;
    if (got > 0) unread_.append(chunk.data(), got);
    ended_ = got == 0 || (got < 0 && errno != EINTR);
  }
}

void Conversation::WaitForAny(std::span<const Conversation* const> all,
                              std::chrono::milliseconds timeout) {
  std::vector<pollfd> wanted;
  for (const Conversation* each : all)
    wanted.push_back({.fd = each->descriptor_, .events = POLLIN});
  poll(wanted.data(), wanted.size(), static_cast<int>(timeout.count()));
}

ChildProcess::ChildProcess(Options options) {
  options.arguments.insert(options.arguments.begin(), program_invocation_name);
  for (char* const* entry = environ; *entry != nullptr; ++entry)
    options.environment.emplace_back(*entry);

  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    FailWith(errno, "connect to a child process");
  }
  conversation_ = std::make_unique<Conversation>(ends[0]);
  const Conversation theirs(ends[1]);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], kParentDescriptor);
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  if (options.sheltered) {
    sigset_t blocked;
    sigemptyset(&blocked);
    for (const int signal : {SIGINT, SIGTERM, SIGUSR1, SIGHUP}) sigaddset(&blocked, signal);
    posix_spawnattr_setsigmask(&attributes, &blocked);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  }
  // By its real name, which is then the one that ps shows.
  std::array<char, 4096> real{};
  const bool named = realpath(options.program.c_str(), real.data()) != nullptr;
  const int error =
      posix_spawn(&id_, named ? real.data() : options.program.c_str(), &actions, &attributes,
                  Pointers(options.arguments).data(), Pointers(options.environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) FailWith(error, "start " + options.program);
}

ChildProcess::~ChildProcess() {
  if (id_ <= 0) return;
  Kill();
  while (waitpid(id_, nullptr, 0) < 0 && errno == EINTR) {
  }
}

void ChildProcess::Kill() const {
  if (id_ > 0) kill(id_, SIGKILL);
}

std::string ChildProcess::Reap() {
  // To waitpid and kill, -1 stands for every process.
  if (id_ <= 0) throw Error("cannot wait for a child process twice");
  const pid_t id = std::exchange(id_, -1);
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(10);
  int status = 0;
  for (pid_t ended = 0; (ended = waitpid(id, &status, WNOHANG)) != id;) {
    if (ended < 0 && errno != EINTR)
      return "has ended";  // With SIGCHLD ignored, no status is kept.
    if (std::chrono::steady_clock::now() > deadline) kill(id, SIGKILL);
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  if (WIFSIGNALED(status)) {
    return fmt::format("died of signal {} ({})", WTERMSIG(status), strsignal(WTERMSIG(status)));
  }
  return WEXITSTATUS(status) == 0 ? "" : fmt::format("exited with status {}", WEXITSTATUS(status));
}

void ChildProcess::FollowParent() { prctl(PR_SET_PDEATHSIG, SIGKILL); }

}  // namespace singa::comm
