#include "backend/cuda/libraries/attention_library.h"

namespace singa::cuda {

std::unique_ptr<AttentionKernels> FindAttentionKernels(cudnnHandle_t handle,
                                                       const ops::AttentionSpec& spec,
                                                       bool deterministic) {
  std::unique_ptr<AttentionKernels> kernels = OfferedAttentionKernels(handle, spec, deterministic);
  if (kernels && kernels->Compile()) return kernels;
  cudaGetLastError();  // A refusal may leave one, which a later call would report.
  return nullptr;
}

}  // namespace singa::cuda
