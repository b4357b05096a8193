#pragma once

// When the device's work runs: never before the host waits for something (see Schedule).
//
// A wait that depends on work which another thread has yet to queue sleeps without the simulator's
// lock, so its caller must keep no reference across it to what that thread could destroy.

#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include "simulator/blocks.h"

namespace singa::simulator {

/// One kernel, copy or library call, with its arguments frozen.
struct Work {
  const char* name;
  std::vector<Use> uses;
  std::function<void()> run;  ///< If it throws Refusal<cudaError_t>, the device crashes.
  double microseconds = 2;    ///< Of simulated time.
  /// For work that depends on other devices, in place of `run`: does what it can, and returns
  /// whether it has finished. Until then its queue is stalled, and it is called again.
  std::function<bool()> resume = {};
};

class Queue;

/// A position in a queue.
struct Mark {
  Queue* pending_in;  ///< Null once the queue has reached it.
  double microseconds = 0;
};

/// Runs what it is given in order. The scheduler keeps it alive until it is empty.
class Queue {
 public:
  static std::shared_ptr<Queue> Create(int device);
  explicit Queue(int device) : device_(device) {}

  int device() const { return device_; }

  void Push(Work work);
  std::shared_ptr<Mark> PushMark();
  void PushWait(std::shared_ptr<Mark> mark) { steps_.push_back({.awaited = std::move(mark)}); }

 private:
  friend class HostWait;

  /// Exactly one member is set.
  struct Step {
    Work work{};
    std::shared_ptr<Mark> mark;
    std::shared_ptr<Mark> awaited;
  };

  int device_;
  double clock_ = 0;
  std::deque<Step> steps_;
  int collectives_ = 0;  ///< The steps that have `resume`.
};

/// Runs the queues until `mark` is reached.
void WaitFor(std::shared_ptr<Mark> mark);

/// Runs the queues as far as their last collective work, until `done` holds.
void WaitUntil(const std::function<bool()>& done);
/// The same, but it returns where that would sleep.
void RunCollectives(const std::function<bool()>& done);

/// Tells the waiting threads that stalled work, or their `done`, is worth another try.
void Wake();

/// Runs all that is queued on `device`.
void Drain(int device);
void DrainAllDevices();

}  // namespace singa::simulator
