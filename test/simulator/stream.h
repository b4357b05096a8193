#pragma once

// Streams, which send work to a queue or to a capture.

#include <cuda_runtime_api.h>

#include <memory>
#include <thread>
#include <vector>

#include "simulator/queue.h"

namespace singa::simulator {

/// A graph that is being recorded.
struct Capture {
  struct Node {
    Work work;
    std::vector<size_t> after;  ///< The nodes that it depends on.
  };

  cudaStream_t origin;
  std::thread::id thread;
  cudaStreamCaptureMode mode;
  std::vector<Node> nodes;
  bool invalidated = false;
  bool ended = false;
};

/// A position in a capture, or nowhere.
struct CapturePoint {
  std::shared_ptr<Capture> capture;
  std::vector<size_t> tails;  ///< The nodes that the next one will depend on.

  bool active() const { return capture && !capture->ended; }
};

struct Stream {
  std::shared_ptr<Queue> queue;
  CapturePoint point;

  int device() const { return queue->device(); }
};

/// Refuses the default streams, and handles that are not alive.
Stream& FindStream(cudaStream_t handle);

/// FindStream for a stream that is to get work: its device must be current and must not have
/// crashed, and its capture, if any, must be valid.
Stream& UsableStream(cudaStream_t handle);

/// Checks the memory that `work` uses, and queues or captures it. Returns whether it was queued.
bool Submit(cudaStream_t handle, Work work);

/// Submit for cuBLAS and cuDNN, which Fault::kNoCapture keeps from being captured.
bool SubmitForLibrary(cudaStream_t handle, Work work);

/// If `point` is in a running capture, invalidates that and refuses the call.
void ForbidIn(const CapturePoint& point, cudaError_t status, const char* reason);

/// For calls that allocate or block: invalidates the captures that forbid them to this thread, and
/// refuses the call if there are any.
void ForbidWhileCapturing();

/// The device for a new block or library handle. Both allocate, so a capture forbids them.
int DeviceToAllocateOn();

/// Starts a capture on the calling thread.
std::shared_ptr<Capture> BeginCapture(cudaStream_t origin, cudaStreamCaptureMode mode);

}  // namespace singa::simulator
