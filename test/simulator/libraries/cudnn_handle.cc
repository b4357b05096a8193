#include "simulator/libraries/cudnn_handle.h"

#include "simulator/device.h"
#include "simulator/stream.h"

namespace singa::simulator {
namespace {

using Contexts = Handles<cudnnHandle_t, CudnnContext, CUDNN_STATUS_BAD_PARAM>;

}  // namespace

CudnnContext& UsableCudnn(cudnnHandle_t handle) {
  CudnnContext& context = Global<Contexts>().Get(handle, "handle");
  RequireCurrent(context.device, "handle");
  return context;
}

extern "C" {

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  return ServeLibrary(__func__, CUDNN_STATUS_NOT_INITIALIZED,
                      [&] { *handle = Global<Contexts>().Add({DeviceToAllocateOn()}); });
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  return ServeCudnn(__func__, [&] {
    ForbidWhileCapturing();
    Global<Contexts>().Remove(handle, "handle");
  });
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  return ServeCudnn(__func__, [&] {
    CudnnContext& context = UsableCudnn(handle);
    Require(FindStream(stream).device() == context.device, CUDNN_STATUS_BAD_PARAM_STREAM_MISMATCH,
            "the stream is not on the handle's device");
    context.stream = stream;
  });
}

}  // extern "C"
}  // namespace singa::simulator
