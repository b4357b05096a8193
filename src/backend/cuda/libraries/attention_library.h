#pragma once

// cuDNN's fused attention, behind an interface that needs none of cudnn-frontend's large headers.

#include <cudnn.h>

#include <memory>

#include "ops/kernels/attention.h"

namespace singa::cuda {

/// The kernels for one ops::AttentionSpec. They run in the stream that the handle has.
class AttentionKernels {
 public:
  /// The tensors of ops::AttentionPlan. Those that a pass or a spec does not have are null.
  struct Addresses {
    void *q = nullptr, *k = nullptr, *v = nullptr, *y = nullptr;
    void *query_lengths = nullptr, *key_lengths = nullptr;
    /// Float [batch, heads, queries]: the log of each query's sum of exponentials.
    void* statistics = nullptr;
    void *dq = nullptr, *dk = nullptr, *dv = nullptr, *dy = nullptr;
  };

  virtual ~AttentionKernels() = default;

  /// Takes a second or two, and must come before the other calls. Returns false if it fails.
  virtual bool Compile() = 0;
  virtual size_t workspace_bytes() const = 0;
  virtual void Forward(cudnnHandle_t handle, const Addresses& at, void* workspace) const = 0;
  virtual void Backward(cudnnHandle_t handle, const Addresses& at, void* workspace) const = 0;
};

/// Returns kernels that are yet to be compiled. Returns null if cuDNN offers none for the spec, or
/// the module was built without cudnn-frontend.
std::unique_ptr<AttentionKernels> OfferedAttentionKernels(cudnnHandle_t handle,
                                                          const ops::AttentionSpec& spec,
                                                          bool deterministic);

/// The same, compiled.
std::unique_ptr<AttentionKernels> FindAttentionKernels(cudnnHandle_t handle,
                                                       const ops::AttentionSpec& spec,
                                                       bool deterministic);

}  // namespace singa::cuda
