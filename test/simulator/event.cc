// The runtime's events.

#include <memory>

#include "simulator/api.h"
#include "simulator/device.h"
#include "simulator/stream.h"

namespace singa::simulator {
namespace {

/// Holds its last recording: a mark, a point in a capture, or neither.
struct Event {
  int device;
  bool timed;
  std::shared_ptr<Mark> mark;
  CapturePoint point;
};

using Events = Handles<cudaEvent_t, Event, cudaErrorInvalidResourceHandle>;

Event& FindEvent(cudaEvent_t handle) { return Global<Events>().Get(handle, "event"); }

void RequireUncaptured(const Event& event) {
  constexpr const char* kReason = "the event was last recorded in a capture";
  ForbidIn(event.point, cudaErrorCapturedEvent, kReason);
  Require(!event.point.capture, cudaErrorCapturedEvent, kReason);
}

double TimeOf(const Event& event) {
  RequireUncaptured(event);
  Require(event.timed, cudaErrorInvalidResourceHandle, "an event has cudaEventDisableTiming");
  Require(event.mark != nullptr, cudaErrorInvalidResourceHandle, "an event was never recorded");
  Require(event.mark->pending_in == nullptr, cudaErrorNotReady, "nothing has waited for an event");
  return event.mark->microseconds;
}

/// Makes `stream` part of the capture that `point` is in.
void Join(Stream& stream, const CapturePoint& point) {
  if (stream.point.capture == point.capture) {
    stream.point.tails.insert(stream.point.tails.end(), point.tails.begin(), point.tails.end());
    return;
  }
  ForbidIn(stream.point, cudaErrorStreamCaptureMerge, "the event is from another capture");
  stream.point = point;
}

}  // namespace

extern "C" {

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* handle, unsigned flags) {
  return Serve(__func__, [&] {
    Require((flags & ~unsigned{cudaEventBlockingSync | cudaEventDisableTiming}) == 0,
            cudaErrorInvalidValue, "the flags {:#x} are not modelled", flags);
    *handle = Global<Events>().Add({WorkingDevice(), (flags & cudaEventDisableTiming) == 0});
  });
}

cudaError_t cudaEventDestroy(cudaEvent_t handle) {
  return Serve(__func__, [&] { Global<Events>().Remove(handle, "event"); });
}

cudaError_t cudaEventRecord(cudaEvent_t handle, cudaStream_t stream_handle) {
  return Serve(__func__, [&] {
    Event& event = FindEvent(handle);
    const Stream& stream = UsableStream(stream_handle);
    RequireCurrent(event.device, "event");
    const bool captured = stream.point.active();
    event.mark = captured ? nullptr : stream.queue->PushMark();
    event.point = captured ? stream.point : CapturePoint{};
  });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream_handle, cudaEvent_t handle, unsigned flags) {
  return Serve(__func__, [&] {
    Require(flags == 0, cudaErrorInvalidValue, "the flags {:#x} are not modelled", flags);
    const Event& event = FindEvent(handle);
    Stream& stream = UsableStream(stream_handle);
    if (event.point.active()) {
      Join(stream, event.point);
      return;
    }
    if (!event.mark && !event.point.capture) return;  // Never recorded, so nothing to wait for.
    ForbidIn(stream.point, cudaErrorStreamCaptureIsolation,
             "the event was recorded outside the capture");
    RequireUncaptured(event);
    stream.queue->PushWait(event.mark);
  });
}

cudaError_t cudaEventSynchronize(cudaEvent_t handle) {
  return Serve(__func__, [&] {
    const Event& event = FindEvent(handle);
    RequireUncaptured(event);
    ForbidWhileCapturing();
    ++Count().event_waits;
    const int device = event.device;
    if (event.mark) WaitFor(event.mark);
    FailIfCrashed(device);
  });
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return Serve(__func__, [&] {
    const Event& first = FindEvent(start);
    const Event& last = FindEvent(end);
    Require(first.device == last.device, cudaErrorInvalidResourceHandle,
            "the events are on devices {} and {}", first.device, last.device);
    FailIfCrashed(first.device);
    *milliseconds = static_cast<float>((TimeOf(last) - TimeOf(first)) / 1000);
  });
}

}  // extern "C"
}  // namespace singa::simulator
