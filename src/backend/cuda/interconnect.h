#pragma once

#include <memory>

#include "backend/cuda/queue.h"
#include "ops/runtime/reducer.h"

namespace singa::cuda {

/// Sums between GPUs, through NCCL. Nothing of NCCL's is loaded until the result is used.
std::unique_ptr<ops::Interconnect> MakeInterconnect(std::shared_ptr<Queue> queue);

}  // namespace singa::cuda
