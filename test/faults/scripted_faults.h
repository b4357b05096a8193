#pragma once

#include <string>
#include <vector>

#include "comm/faults.h"

namespace singa::test {

/// The failures that the environment variable SINGA_FAULTS asks for, in the words that
/// docs/architecture.md lists.
class ScriptedFaults final : public comm::Faults {
 public:
  /// For a job's `attempt`, from 0. Throws InputError for a word that it does not know.
  explicit ScriptedFaults(int attempt);

  /// Kills or freezes this process, or hangs this thread, if that was asked for here.
  void Reach(const Address& who, std::string_view point, int64_t step) const override;
  void Disturb(comm::Link::Options& options) const override;
  comm::Link::Outlet Disturb(comm::Link::Outlet wire, uint64_t seed) const override;
  bool SkipsMeetings() const override { return Off("meeting"); }

  bool has_traps() const { return !traps_.empty(); }
  /// Whether that safeguard is to be left out.
  bool Off(std::string_view safeguard) const;

 private:
  struct Trap {
    std::string action, who, point;
    int64_t step = 0;  ///< It springs at this step or a later one.
  };

  void Add(const std::string& word, int& attempts);
  bool lossy() const { return drop_ + repeat_ + delay_ > 0; }

  std::vector<Trap> traps_;
  std::vector<std::string> off_;
  double drop_ = 0, repeat_ = 0, delay_ = 0;  // The shares of the messages that meet each fate.
};

}  // namespace singa::test
