#pragma once

// cuDNN's fused attention, behind an interface that needs none of cudnn-frontend's large headers.

#include <cudnn.h>

#include <memory>

#include "ops/kernels/attention.h"

namespace singa::cuda {

/// The kernels for one ops::AttentionSpec. They run in the stream that the handle has.
class AttentionKernels {
 public:
  /// The tensors of ops::AttentionPlan. Forward uses only the first three.
  struct Addresses {
    void* packed = nullptr;
    void* y = nullptr;
    /// Float [batch, heads, length]: the log of each query's sum of exponentials. It is null unless
    /// the spec has a backward pass.
    void* statistics = nullptr;
    void* dy = nullptr;
    void* dpacked = nullptr;
  };

  virtual ~AttentionKernels() = default;

  virtual size_t workspace_bytes() const = 0;
  virtual void Forward(cudnnHandle_t handle, const Addresses& at, void* workspace) const = 0;
  virtual void Backward(cudnnHandle_t handle, const Addresses& at, void* workspace) const = 0;
};

/// Returns null if cuDNN has no kernel for the spec, or the module was built without
/// cudnn-frontend.
std::unique_ptr<AttentionKernels> FindAttentionKernels(cudnnHandle_t handle,
                                                       const ops::AttentionSpec& spec,
                                                       bool deterministic);

}  // namespace singa::cuda
