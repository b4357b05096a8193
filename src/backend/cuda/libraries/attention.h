#pragma once

#include <map>
#include <memory>

#include "backend/cuda/context.h"
#include "backend/cuda/libraries/attention_library.h"
#include "backend/cuda/libraries/cudnn_descriptor.h"

namespace singa::cuda {

/// Keeps cuDNN's attention kernels, which take a second or two to compile, for all the layers of
/// one spec. Any thread may call.
class AttentionEngines {
 public:
  explicit AttentionEngines(const Context& context) : context_(context) {}

  /// Returns null if cuDNN has no kernel. The plan must not outlive this object.
  std::unique_ptr<ops::AttentionPlan> Plan(const ops::AttentionSpec& spec);

 private:
  const Context& context_;
  // The queue's Turn guards what follows.
  CudnnHandle handle_;  // Made on first use.
  std::map<ops::AttentionSpec, std::unique_ptr<AttentionKernels>> kernels_;
};

}  // namespace singa::cuda
