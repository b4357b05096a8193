#include "simulator/queue.h"

#include <algorithm>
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
};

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
      Queue& queue = *mark.pending_in;
      if (eager_) RunOthers(queue);
      if (const std::shared_ptr<Mark> awaited = Obstacle(queue)) {
        Reach(*awaited);
      } else {
        Step(queue);
      }
    }
  }

  template <typename Predicate>
  void Empty(const Predicate& wanted) {
    for (const auto& queue : queues_) {
      if (wanted(*queue) && !queue->steps_.empty()) Reach(*queue->PushMark());
    }
  }

 private:
  /// The mark that keeps a queue, which is not empty, from its next step.
  static std::shared_ptr<Mark> Obstacle(const Queue& queue) {
    const auto& awaited = queue.steps_.front().awaited;
    return awaited && awaited->pending_in != nullptr ? awaited : nullptr;
  }

  void RunOthers(const Queue& held_back) {
    for (const auto& queue : queues_) {
      if (queue.get() == &held_back) continue;
      while (!queue->steps_.empty() && !Obstacle(*queue)) Step(*queue);
    }
  }

  void Step(Queue& queue) {
    const Queue::Step& step = queue.steps_.front();
    if (step.mark) {
      *step.mark = {nullptr, queue.clock_};
    } else if (step.awaited) {
      queue.clock_ = std::max(queue.clock_, step.awaited->microseconds);
    } else if (!HasCrashed(queue.device_)) {
      Run(step.work, queue.device_);
      queue.clock_ += step.work.microseconds;
    }
    queue.steps_.pop_front();
  }

  void Run(const Work& work, int device) {
    if (!open_) open_.emplace();
    try {
      work.run();
    } catch (const Refusal<cudaError_t>& refusal) {
      Report(work.name, refusal.reason);
      Crash(device, refusal.status);
    }
  }

  std::vector<std::shared_ptr<Queue>>& queues_ = Global<Scheduler>().queues;
  bool eager_ = DrawEager();
  std::optional<OpenPages> open_;
};

std::shared_ptr<Queue> Queue::Create(int device) {
  return Global<Scheduler>().queues.emplace_back(std::make_shared<Queue>(device));
}

std::shared_ptr<Mark> Queue::PushMark() {
  steps_.push_back({.mark = std::make_shared<Mark>(Mark{this})});
  return steps_.back().mark;
}

void WaitFor(const Mark& mark) { HostWait().Reach(mark); }

void Drain(int device) {
  HostWait().Empty([&](const Queue& queue) { return queue.device() == device; });
}

void DrainAllDevices() {
  HostWait().Empty([](const Queue&) { return true; });
}

}  // namespace singa::simulator
