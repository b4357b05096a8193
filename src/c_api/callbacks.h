#pragma once

#include <atomic>
#include <functional>
#include <memory>

#include "singa/c_api.h"
#include "singa/tools/progress.h"

struct SingaStopFlag {
  std::atomic<bool> is_set = false;
};

namespace singa::c_api {

/// The callbacks of the call that this thread is in. While it lives, their stop flag ends
/// downloads.
class CallScope {
 public:
  /// `callbacks` may be null.
  explicit CallScope(const SingaCallbacks* callbacks);
  CallScope(const CallScope&) = delete;
  CallScope& operator=(const CallScope&) = delete;
  ~CallScope();

  const SingaCallbacks& callbacks() const { return callbacks_; }
  /// Null if there is none.
  const std::atomic<bool>* stop() const;
  void ThrowIfStopped() const;
  /// It may outlive this.
  NoticeCallback OnNotice() const;

 private:
  const SingaCallbacks callbacks_;
  std::function<void()> outer_;  // The check of a call that this one is within.
};

/// Returns what SingaSetDisplay has set, or null.
std::shared_ptr<ProgressDisplay> CurrentDisplay();

}  // namespace singa::c_api
