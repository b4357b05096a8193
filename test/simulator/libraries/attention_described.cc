// Asks the real cuDNN for attention's kernels on a described GPU, which could not load them.

#include "backend/cuda/libraries/attention_library.h"
#include "simulator/api.h"

std::unique_ptr<singa::cuda::AttentionKernels> singa::cuda::FindAttentionKernels(
    cudnnHandle_t handle, const ops::AttentionSpec& spec, bool deterministic) {
  std::unique_ptr<AttentionKernels> kernels = OfferedAttentionKernels(handle, spec, deterministic);
  ++(kernels ? simulator::Count().attention_plans : simulator::Count().attention_refusals);
  return kernels;
}
