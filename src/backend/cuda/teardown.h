#pragma once

#include <chrono>
#include <future>
#include <memory>
#include <mutex>
#include <vector>

#include "backend/cuda/libraries/nccl_library.h"
#include "backend/cuda/runtime.h"

namespace singa::cuda {

/// Ends communicators, each on a thread of its own. ncclCommAbort stops the kernels at once, but
/// like ncclCommDestroy it may not return until every graph that holds a sum is gone, even that of
/// another worker of the process. So the communicators of a process share one Teardown, and only
/// the last to go waits for the threads.
class Teardown {
 public:
  /// After this long, the destructor leaves a thread behind.
  static constexpr std::chrono::seconds kDeadline{10};

  static std::shared_ptr<Teardown> Share();

  Teardown() = default;
  Teardown(const Teardown&) = delete;
  Teardown& operator=(const Teardown&) = delete;
  ~Teardown();

  /// `end` is ncclCommAbort or ncclCommDestroy. Any thread may call it.
  void Start(int device, ncclResult_t (*end)(ncclComm_t), ncclComm_t comm) noexcept;

 private:
  const PinnedMemoryHold hold_;
  std::mutex mutex_;  // Guards ends_.
  std::vector<std::future<void>> ends_;
};

}  // namespace singa::cuda
