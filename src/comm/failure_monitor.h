#pragma once

#include <atomic>
#include <chrono>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include "singa/comm/msg.h"

namespace singa::comm {

class Faults;

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

/// What all the waits of one process obey: a deadline, and the first failure of any thread or
/// peer, which ends them all. Any thread may use it.
class FailureMonitor {
 public:
  /// Null means no faults.
  explicit FailureMonitor(Seconds timeout, std::shared_ptr<const Faults> faults = {});

  /// How long a process may be silent.
  Seconds timeout() const { return timeout_; }
  /// How long a worker may keep another waiting, as it may be loading data or saving.
  Seconds stall() const { return 10 * timeout_; }
  /// How long those who have finished wait for the rest, who may yet validate, test and save.
  Seconds ending() const { return 2 * stall(); }
  const Faults& faults() const { return *faults_; }

  /// For messages, as in "worker 0.1 on node7".
  std::string NameOf(const Address& party) const { return party.ToString() + whereabouts_(party); }
  /// Before any other thread uses this.
  void set_whereabouts(std::function<std::string(const Address&)> whereabouts) {
    whereabouts_ = std::move(whereabouts);
  }

  /// Only the first counts.
  void Raise(const std::exception_ptr& failure);
  /// Runs `work`, and raises what it throws.
  void Guard(const std::function<void()>& work);
  /// Null until one is raised.
  std::exception_ptr failure() const { return raised_ ? failure_ : nullptr; }
  /// Throws the failure, if there is one.
  void Check() const;

 private:
  const Seconds timeout_;
  const std::shared_ptr<const Faults> faults_;

  std::function<std::string(const Address&)> whereabouts_ = [](const Address&) { return ""; };
  std::once_flag once_;
  std::exception_ptr failure_;  // Written once, before raised_.
  std::atomic<bool> raised_ = false;
};

/// Measures one wait, which is made in slices. Time in which this process was itself suspended does
/// not count, so a job survives Ctrl-Z and a laptop's sleep.
class Deadline {
 public:
  static constexpr std::chrono::milliseconds kSlice{50};

  explicit Deadline(Seconds limit) : limit_(limit) {}

  /// To be asked after each slice.
  bool Exhausted();
  /// Starts again.
  void Renew();
  /// Throws the monitor's failure, or if exhausted a PeerError that blames `who()`.
  void Endure(const FailureMonitor& monitor, const std::function<std::string()>& who);

 private:
  Seconds limit_;
  Seconds waited_{};
  Clock::time_point asked_ = Clock::now();
};

}  // namespace singa::comm
