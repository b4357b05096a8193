#include "simulator/stream.h"

#include <utility>

#include "simulator/api.h"
#include "simulator/device.h"
#include "simulator/knobs.h"

namespace singa::simulator {
namespace {

using Streams = Handles<cudaStream_t, Stream, cudaErrorInvalidResourceHandle>;
using Captures = std::vector<std::shared_ptr<Capture>>;

}  // namespace

Stream& FindStream(cudaStream_t handle) {
  Require(handle != nullptr && handle != cudaStreamLegacy && handle != cudaStreamPerThread,
          cudaErrorInvalidResourceHandle, "the default stream must not be used");
  return Global<Streams>().Get(handle, "stream");
}

Stream& UsableStream(cudaStream_t handle) {
  Stream& stream = FindStream(handle);
  RequireCurrent(stream.device(), "stream");
  FailIfCrashed(stream.device());
  if (stream.point.active() && stream.point.capture->invalidated) {
    Fail(cudaErrorStreamCaptureInvalidated);
  }
  return stream;
}

bool Submit(cudaStream_t handle, Work work) {
  Stream& stream = UsableStream(handle);
  for (Use& use : work.uses) use.serial = CheckUse(use, stream.device()).serial;
  if (!stream.point.active()) {
    stream.queue->Push(std::move(work));
    return true;
  }
  auto& nodes = stream.point.capture->nodes;
  nodes.push_back({std::move(work), std::move(stream.point.tails)});
  stream.point.tails = {nodes.size() - 1};
  return false;
}

bool SubmitForLibrary(cudaStream_t handle, Work work) {
  if (InjectedFault() == Fault::kNoCapture) {
    ForbidIn(UsableStream(handle).point, cudaErrorStreamCaptureUnsupported, "");
  }
  if (InjectedFault() == Fault::kIdle && work.run) work.run = [] {};
  return Submit(handle, std::move(work));
}

void ForbidIn(const CapturePoint& point, cudaError_t status, const char* reason) {
  if (!point.active()) return;
  point.capture->invalidated = true;
  Refuse(status, "{}", reason);
}

void ForbidWhileCapturing() {
  for (const auto& capture : Global<Captures>()) {
    const bool own = capture->thread == std::this_thread::get_id();
    if (capture->mode == cudaStreamCaptureModeGlobal ||
        (capture->mode == cudaStreamCaptureModeThreadLocal && own)) {
      ForbidIn({capture}, cudaErrorStreamCaptureUnsupported, "not allowed during a capture");
    }
  }
}

int DeviceToAllocateOn() {
  ForbidWhileCapturing();
  return WorkingDevice();
}

std::shared_ptr<Capture> BeginCapture(cudaStream_t origin, cudaStreamCaptureMode mode) {
  auto& captures = Global<Captures>();
  std::erase_if(captures, [](const auto& capture) { return capture->ended; });
  return captures.emplace_back(
      std::make_shared<Capture>(Capture{origin, std::this_thread::get_id(), mode}));
}

extern "C" {

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* handle, unsigned flags) {
  return Serve(__func__, [&] {
    Require(flags <= cudaStreamNonBlocking, cudaErrorInvalidValue, "unknown flags {:#x}", flags);
    *handle = Global<Streams>().Add({Queue::Create(WorkingDevice())});
  });
}

cudaError_t cudaStreamDestroy(cudaStream_t handle) {
  return Serve(__func__, [&] {
    ForbidIn(FindStream(handle).point, cudaErrorStreamCaptureUnsupported,
             "the stream is being captured");
    Global<Streams>().Remove(handle, "stream");
  });
}

cudaError_t cudaStreamSynchronize(cudaStream_t handle) {
  return Serve(__func__, [&] {
    const Stream& stream = FindStream(handle);
    ForbidIn(stream.point, cudaErrorStreamCaptureUnsupported, "the stream is being captured");
    ForbidWhileCapturing();
    ++Count().stream_waits;
    const int device = stream.device();
    WaitFor(stream.queue->PushMark());
    FailIfCrashed(device);
  });
}

}  // extern "C"
}  // namespace singa::simulator
