#pragma once

// The command line uses this too, so it needs nothing of the library but its errors.

#include <sys/types.h>

#include <chrono>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace singa::comm {

/// One end of the connection between a process and its child, which carries whole messages.
class Conversation {
 public:
  /// Closes the descriptor in the end.
  explicit Conversation(int descriptor) : descriptor_(descriptor) {}
  Conversation(const Conversation&) = delete;
  Conversation& operator=(const Conversation&) = delete;
  ~Conversation();

  /// A child's end.
  static Conversation WithParent();

  /// False if the other end has gone. One thread may send while another receives.
  bool Send(const std::string& message) const;
  /// Nothing if `timeout` passes without a byte, or the other end has gone.
  std::optional<std::string> Receive(std::chrono::milliseconds timeout);
  bool ended() const { return ended_; }

  /// Returns once one of them has something to read or has ended, or `timeout` has passed.
  static void WaitForAny(std::span<const Conversation* const> all,
                         std::chrono::milliseconds timeout);

 private:
  std::optional<std::string> TakeMessage();

  int descriptor_;
  bool ended_ = false;
  std::string unread_;
};

/// A program that this process has started. What it prints goes to stderr.
class ChildProcess {
 public:
  struct Options {
    std::string program = "/proc/self/exe";
    std::vector<std::string> arguments = {};
    std::vector<std::string> environment = {};  ///< More "NAME=value" entries.
    /// Keeps from it the signals that ask a job to stop, so that its parent decides.
    bool sheltered = false;
  };

  /// Throws Error if it cannot be started.
  explicit ChildProcess(Options options);
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  /// Kills it, unless it has ended.
  ~ChildProcess();

  Conversation& conversation() { return *conversation_; }

  void Kill() const;
  /// Waits for its end, and says what that was, as in "exited with status 3". Empty for status 0.
  /// It is killed if it takes over ten seconds. Throws Error if it has been reaped before.
  std::string Reap();

  /// For the child. It is then killed, even if it hangs, when the thread that started it ends, so
  /// that thread must outlive it.
  static void FollowParent();

 private:
  pid_t id_ = -1;
  std::unique_ptr<Conversation> conversation_;
};

}  // namespace singa::comm
