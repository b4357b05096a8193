#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "singa/comm/msg.h"

namespace singa::comm {

/// Failures on request, for rehearsing how a job survives them. docs/architecture.md has the words.
class Faults {
 public:
  /// The shares of the messages between processes that meet each fate.
  struct Wire {
    double drop = 0, repeat = 0, delay = 0;

    bool lossy() const { return drop + repeat + delay > 0; }
  };

  /// None.
  Faults() = default;
  /// Those that SINGA_FAULTS asks for in a job's `attempt`, from 0. Throws InputError.
  static Faults FromEnvironment(int attempt);

  /// Kills or freezes this process, or hangs this thread, if that was asked for here.
  void Reach(const Address& who, std::string_view point, int64_t step) const;
  bool any() const { return !traps_.empty(); }

  /// Whether any word was given, for this attempt or another.
  bool asked() const { return asked_; }

  const Wire& wire() const { return wire_; }
  /// Whether that safeguard is to be left out.
  bool Off(std::string_view safeguard) const;

 private:
  struct Trap {
    std::string action, who, point;
    int64_t step = 0;  ///< It springs at this step or a later one.
  };

  void Add(const std::string& word, int& attempts);

  std::vector<Trap> traps_;
  std::vector<std::string> off_;
  Wire wire_;
  bool asked_ = false;
};

}  // namespace singa::comm
