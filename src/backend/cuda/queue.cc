#include "backend/cuda/queue.h"

#include <exception>

#include "core/check.h"

namespace singa::cuda {

cudaStream_t Queue::Turn::LiveStream(const char* what) const {
  Require<QueueError>(queue_.target_ == queue_.stream_.get(), "{} cannot be recorded", what);
  return stream();
}

Queue::Queue(int index) : index_(index) {
  const DeviceScope scope(index);
  Check(cudaSetDevice(index), "starting the GPU");
  cudaDeviceProp properties{};
  Check(cudaGetDeviceProperties(&properties, index), "asking about the GPU");
  model_ = properties.name;
  multiprocessors_ = properties.multiProcessorCount;
  stream_ = MakeStream();
  recorder_ = MakeStream();
  target_ = stream_.get();
}

cudaError_t Queue::Drain() const noexcept {
  const DeviceScope scope(index_);
  return cudaStreamSynchronize(stream_.get());
}

void Queue::Synchronize() {
  const Turn turn(*this);
  Check(cudaStreamSynchronize(turn.LiveStream("a wait")), "running the queued work");
}

Graph Queue::Record(const std::function<void()>& work) {
  const Turn turn(*this);
  turn.LiveStream("a recording");
  // In this mode the calls of other threads, such as the host's own, do not spoil it.
  Check(cudaStreamBeginCapture(recorder_.get(), cudaStreamCaptureModeThreadLocal),
        "starting a recording");
  target_ = recorder_.get();
  std::exception_ptr failure;
  try {
    work();
  } catch (...) {
    failure = std::current_exception();
  }
  target_ = stream_.get();

  cudaGraph_t graph = nullptr;
  const cudaError_t status = cudaStreamEndCapture(recorder_.get(), &graph);
  const Owned<cudaGraph_t, cudaGraphDestroy> owner(status == cudaSuccess ? graph : nullptr);
  if (failure) {
    cudaGetLastError();
    std::rethrow_exception(failure);
  }
  Check(status, "recording");
  cudaGraphExec_t executable = nullptr;
  Check(cudaGraphInstantiate(&executable, graph, 0), "preparing a recording");
  return Graph(executable);
}

void Queue::Replay(const Graph& graph) {
  const Turn turn(*this);
  Check(cudaGraphLaunch(graph.get(), turn.LiveStream("a replay")), "replaying a recording");
}

}  // namespace singa::cuda
