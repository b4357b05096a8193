#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include "support/files.h"

namespace singa::test {

struct Launch {
  Strings environment;    ///< More "NAME=value" entries.
  bool terminal = false;  ///< Whether stderr is a pseudo-terminal, and not a pipe.
  rlim_t file_size_limit = RLIM_INFINITY;
  Strings launcher;  ///< A program and its options, which runs the command.
};

struct Outcome {
  int status = 0;  ///< The exit status, or the negated signal that ended it.
  std::string out, err;
};

/// The singa command as a child process. One that hangs is ended by an alarm.
class Command {
 public:
  /// `arguments` are separated by spaces.
  explicit Command(const std::string& arguments, const Launch& launch = {});
  Command(const Strings& arguments, const Launch& launch);
  Command(const Command&) = delete;
  Command& operator=(const Command&) = delete;
  ~Command();

  /// Reads stderr until it has said `text`. False if it ends first.
  bool WaitFor(const std::string& text);
  void Signal(int signal) const;
  Outcome Finish();

 private:
  pid_t id_ = -1;
  int out_ = -1;
  int err_ = -1;
  Outcome outcome_;
};

inline Outcome Singa(const std::string& arguments, const Launch& launch = {}) {
  return Command(arguments, launch).Finish();
}

}  // namespace singa::test
