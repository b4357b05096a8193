#include "comm/failure_monitor.h"

#include <algorithm>

#include "comm/faults.h"
#include "core/check.h"

namespace singa::comm {

FailureMonitor::FailureMonitor(Seconds timeout, std::shared_ptr<const Faults> faults)
    : timeout_(timeout), faults_(faults ? std::move(faults) : std::make_shared<Faults>()) {}

void FailureMonitor::Raise(const std::exception_ptr& failure) {
  std::call_once(once_, [&] {
    failure_ = failure;
    raised_ = true;
  });
}

void FailureMonitor::Guard(const std::function<void()>& work) {
  try {
    work();
  } catch (...) {
    Raise(std::current_exception());
  }
}

void FailureMonitor::Check() const {
  if (raised_) std::rethrow_exception(failure_);
}

bool Deadline::Exhausted() {
  const Clock::time_point now = Clock::now();
  waited_ += std::min<Seconds>(now - asked_, 4 * kSlice);
  asked_ = now;
  return waited_ > limit_;
}

void Deadline::Renew() {
  waited_ = {};
  asked_ = Clock::now();
}

void Deadline::Endure(const FailureMonitor& monitor, const std::function<std::string()>& who) {
  monitor.Check();
  if (!Exhausted()) return;
  Fail<PeerError>(
      "{} has not answered for {:g} s; if it is only slow, raise cluster.timeout_seconds", who(),
      limit_.count());
}

}  // namespace singa::comm
