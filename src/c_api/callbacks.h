#pragma once

#include <atomic>
#include <memory>

#include "core/system/cancellation.h"
#include "singa/c_api.h"
#include "singa/tools/progress.h"

struct SingaStopFlag {
  std::atomic<bool> is_set = false;
};

namespace singa::c_api {

/// The callbacks of the call that this thread is in. While it lives, their stop flag cancels it.
class CallScope {
 public:
  /// `callbacks` may be null.
  explicit CallScope(const SingaCallbacks* callbacks);

  const SingaCallbacks& callbacks() const { return callbacks_; }
  /// Null if there is none.
  const std::atomic<bool>* stop() const;
  /// It may outlive this.
  NoticeCallback OnNotice() const;

 private:
  const SingaCallbacks callbacks_;
  const CancellationScope cancellation_;
};

/// Returns what SingaSetDisplay has set, or null.
std::shared_ptr<ProgressDisplay> CurrentDisplay();

}  // namespace singa::c_api
