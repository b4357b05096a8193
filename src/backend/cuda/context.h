#pragma once

#include <memory>

#include "backend/cuda/memory.h"
#include "backend/gpu_precision.h"
#include "singa/core/device.h"

namespace singa::cuda {

/// What the parts of one open GPU share.
struct Context {
  /// What cuBLAS wants on Hopper, and more than any of our own kernels needs.
  static constexpr size_t kScratchBytes = size_t{32} << 20;

  Context(int index, const DeviceOptions& options)
      : precision(GpuPrecisionFor(options)),
        deterministic(options.deterministic),
        autotune(options.autotune),
        queue(std::make_shared<Queue>(index)),
        pool(MakeQueuePool(queue, options.pool)),
        scratch(pool, kScratchBytes) {
    if (!queue->has_short_floats()) precision = Precision::kFloat32;
  }

  Precision precision;
  bool deterministic, autotune;
  std::shared_ptr<Queue> queue;
  std::shared_ptr<CachingMemPool> pool;
  /// For operations without a workspace. It holds nothing from one Turn to the next.
  Block scratch;
};

}  // namespace singa::cuda
