#pragma once

#include <atomic>
#include <utility>

#include "singa/data/observer.h"

namespace singa::data {

/// What ObserveData was last given, with functions that do nothing in place of empty ones.
DataObserver CurrentDataObserver();

/// While it lives, a check that this thread starts ends once the flag is set, which may be null. It
/// then throws an Error that says kStoppedEarly.
class ScopedStop {
 public:
  static constexpr const char* kStoppedEarly = "stopped before the first step";

  explicit ScopedStop(const std::atomic<bool>* flag) : before_(std::exchange(Flag(), flag)) {}
  ScopedStop(const ScopedStop&) = delete;
  ScopedStop& operator=(const ScopedStop&) = delete;
  ~ScopedStop() { Flag() = before_; }

  static const std::atomic<bool>*& Flag();

 private:
  const std::atomic<bool>* before_;
};

}  // namespace singa::data
