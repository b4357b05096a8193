#pragma once

#include <memory>

#include "backend/cuda/queue.h"
#include "singa/core/mem_pool.h"

namespace singa::cuda {

/// Passes each request to cudaMalloc.
std::shared_ptr<DeviceMemPool> MakeRuntimePool(int index);

/// The pool of a queue. A block may be freed while queued work still uses it. The cache hands it
/// out again at once, which is safe because its next user comes later in the same queue, and lets
/// it go to anybody else only after the queue has drained.
///
/// Blocks come from `supplier`, or if that is null from cudaMalloc.
std::shared_ptr<CachingMemPool> MakeQueuePool(std::shared_ptr<Queue> queue,
                                              std::shared_ptr<DeviceMemPool> supplier);

/// Memory that the back end keeps for itself. A Tensor would keep its own device alive.
class Block {
 public:
  Block() = default;
  Block(const std::shared_ptr<DeviceMemPool>& pool, size_t bytes);

  void* get() const { return memory_.get(); }

 private:
  std::shared_ptr<void> memory_;
};

}  // namespace singa::cuda
