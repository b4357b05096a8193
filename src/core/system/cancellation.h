#pragma once

// Ending a long call from outside. Loops that may take long ask here between their steps.

#include <atomic>
#include <stdexcept>

namespace singa {

/// It is no Error, so that nothing on its way tries again.
class Cancelled : public std::runtime_error {
 public:
  Cancelled() : std::runtime_error("it was stopped") {}
};

/// While it lives, that flag cancels what this thread does. The flag may be null.
class CancellationScope {
 public:
  explicit CancellationScope(const std::atomic<bool>* flag);
  CancellationScope(const CancellationScope&) = delete;
  CancellationScope& operator=(const CancellationScope&) = delete;
  ~CancellationScope();

 private:
  const std::atomic<bool>* const outer_;
};

/// Throws Cancelled if this thread's flag is set.
void ThrowIfCancelled();

}  // namespace singa
