#pragma once

// cuDNN's handles, for both the interpreted and the described cuDNN.

#include <cudnn.h>

#include "simulator/api.h"

namespace singa::simulator {

struct CudnnContext {
  int device;
  cudaStream_t stream = nullptr;
};

/// Refuses a handle that is not alive, or whose device is not current.
CudnnContext& UsableCudnn(cudnnHandle_t handle);

template <typename Body>
cudnnStatus_t ServeCudnn(const char* call, const Body& body) {
  return ServeLibrary(call, CUDNN_STATUS_EXECUTION_FAILED_CUDART, body);
}

}  // namespace singa::simulator
