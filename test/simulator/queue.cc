#include "simulator/queue.h"

#include <algorithm>
#include <condition_variable>
#include <optional>
#include <random>

#include "simulator/address_space.h"
#include "simulator/api.h"
#include "simulator/device.h"
#include "simulator/knobs.h"

namespace singa::simulator {
namespace {

struct Scheduler {  // NOLINT(bugprone-random-generator-seed): failures must repeat.
  std::vector<std::shared_ptr<Queue>> queues;
  std::mt19937 random;
  int64_t changes = 0;  ///< Counts whatever may let a wait go on.
  std::condition_variable_any woken;
};

template <typename Action>
bool Changes(const Action& action) {
  const int64_t before = Global<Scheduler>().changes;
  action();
  return Global<Scheduler>().changes != before;
}

bool DrawEager() {
  const Schedule schedule = ChosenSchedule();
  if (schedule == Schedule::kMixed) return Global<Scheduler>().random() % 2 == 0;
  return schedule == Schedule::kEager;
}

}  // namespace

/// The time that the host spends in one blocking call.
class HostWait {
 public:
  HostWait() {
    std::erase_if(
        queues_, [](const auto& queue) { return queue.use_count() == 1 && queue->steps_.empty(); });
  }

  void Reach(const Mark& mark) {
    while (mark.pending_in != nullptr) {
      if (!Changes([&] { Advance(*mark.pending_in); }) && !AdvanceCollectives()) Sleep();
    }
  }

  template <typename Predicate>
  void Empty(const Predicate& wanted) {
    std::vector<std::shared_ptr<Mark>> ends;
    for (const auto& queue : queues_) {
      if (wanted(*queue) && !queue->steps_.empty()) ends.push_back(queue->PushMark());
    }
    for (const auto& end : ends) Reach(*end);
  }

  /// Takes a step towards the next collective work of each queue. Returns false if none could.
  bool AdvanceCollectives() {
    return Changes([&] {
      for (const auto& queue : queues_) {
        if (queue->collectives_ > 0) Advance(*queue);
      }
    });
  }

  /// Lets the other threads in, until one of them calls Wake.
  void Sleep() {
    open_.reset();
    Global<Scheduler>().woken.wait(Global<std::mutex>());
  }

 private:
  /// The mark that keeps a queue, which is not empty, from its next step.
  static std::shared_ptr<Mark> Obstacle(const Queue& queue) {
    const auto& awaited = queue.steps_.front().awaited;
    return awaited && awaited->pending_in != nullptr ? awaited : nullptr;
  }

  /// Takes the next step of a queue that is not empty, or of the queue that it waits for.
  void Advance(Queue& queue) {
    if (eager_) RunOthers(queue);
    if (const std::shared_ptr<Mark> awaited = Obstacle(queue)) {
      Advance(*awaited->pending_in);
    } else {
      Step(queue);
    }
  }

  void RunOthers(const Queue& held_back) {
    for (const auto& queue : queues_) {
      if (queue.get() == &held_back) continue;
      while (!queue->steps_.empty() && !Obstacle(*queue)) {
        if (!Step(*queue)) break;
      }
    }
  }

  /// Returns false if the step is stalled.
  bool Step(Queue& queue) {
    const Queue::Step& step = queue.steps_.front();
    if (step.mark) {
      *step.mark = {nullptr, queue.clock_};
    } else if (step.awaited) {
      queue.clock_ = std::max(queue.clock_, step.awaited->microseconds);
    } else if (!HasCrashed(queue.device_)) {
      if (!Run(step.work, queue.device_)) return false;
      queue.clock_ += step.work.microseconds;
    }
    if (step.work.resume) --queue.collectives_;
    queue.steps_.pop_front();
    ++Global<Scheduler>().changes;
    return true;
  }

  bool Run(const Work& work, int device) {
    if (!open_) open_.emplace();
    try {
      if (work.resume) return work.resume();
      work.run();
    } catch (const Refusal<cudaError_t>& refusal) {
      Report(work.name, refusal.reason);
      Crash(device, refusal.status);
      Wake();
    }
    return true;
  }

  std::vector<std::shared_ptr<Queue>>& queues_ = Global<Scheduler>().queues;
  bool eager_ = DrawEager();
  std::optional<OpenPages> open_;
};

std::shared_ptr<Queue> Queue::Create(int device) {
  return Global<Scheduler>().queues.emplace_back(std::make_shared<Queue>(device));
}

void Queue::Push(Work work) {
  if (work.resume) {
    ++collectives_;
    Wake();
  }
  steps_.push_back({.work = std::move(work)});
}

std::shared_ptr<Mark> Queue::PushMark() {
  steps_.push_back({.mark = std::make_shared<Mark>(Mark{this})});
  return steps_.back().mark;
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): an event may get another mark meanwhile.
void WaitFor(std::shared_ptr<Mark> mark) { HostWait().Reach(*mark); }

void WaitUntil(const std::function<bool()>& done) {
  HostWait wait;
  while (!done()) {
    if (!wait.AdvanceCollectives()) wait.Sleep();
  }
}

void RunCollectives(const std::function<bool()>& done) {
  HostWait wait;
  while (!done() && wait.AdvanceCollectives()) {
  }
}

void Wake() {
  ++Global<Scheduler>().changes;
  Global<Scheduler>().woken.notify_all();
}

void Drain(int device) {
  HostWait().Empty([&](const Queue& queue) { return queue.device() == device; });
}

void DrainAllDevices() {
  HostWait().Empty([](const Queue&) { return true; });
}

}  // namespace singa::simulator
