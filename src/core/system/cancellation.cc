#include "core/system/cancellation.h"

#include <utility>

namespace singa {
namespace {

thread_local const std::atomic<bool>* cancellation_flag = nullptr;

}  // namespace

CancellationScope::CancellationScope(const std::atomic<bool>* flag)
    : outer_(std::exchange(cancellation_flag, flag)) {}

CancellationScope::~CancellationScope() { cancellation_flag = outer_; }

void ThrowIfCancelled() {
  if (cancellation_flag != nullptr && *cancellation_flag) throw Cancelled();
}

}  // namespace singa
