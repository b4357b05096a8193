#include "backend/cuda/queue.h"

#include <exception>
#include <utility>

#include "core/check.h"

namespace singa::cuda {

cudaStream_t Queue::Turn::LiveStream(const char* what) const {
  Require<QueueError>(queue_.target_ == &queue_.live_, "{} cannot be recorded", what);
  return stream();
}

cudaStream_t Queue::Turn::Fork() const {
  Lane& lane = *queue_.target_;
  Check(cudaEventRecord(lane.forked.get(), lane.stream.get()), "forking the queue");
  Check(cudaStreamWaitEvent(lane.branch.get(), lane.forked.get(), 0), "forking the queue");
  lane.open = true;
  return lane.branch.get();
}

Queue::Lane Queue::Lane::Make() { return {MakeStream(), MakeStream(), MakeEvent(), MakeEvent()}; }

void Queue::Lane::Join() {
  if (!std::exchange(open, false)) return;
  Check(cudaEventRecord(joined.get(), branch.get()), "joining the queue's branch");
  Check(cudaStreamWaitEvent(stream.get(), joined.get(), 0), "joining the queue's branch");
}

Queue::Queue(int index) : index_(index) {
  const DeviceScope scope(index);
  Check(cudaSetDevice(index), "starting the GPU");
  cudaDeviceProp properties{};
  Check(cudaGetDeviceProperties(&properties, index), "asking about the GPU");
  model_ = properties.name;
  has_short_floats_ = properties.major >= 8;
  multiprocessors_ = properties.multiProcessorCount;
  live_ = Lane::Make();
  recorder_ = Lane::Make();
}

cudaError_t Queue::Drain() const noexcept {
  const DeviceScope scope(index_);
  cudaStreamSynchronize(live_.branch.get());
  return cudaStreamSynchronize(live_.stream.get());
}

void Queue::Synchronize() {
  const Turn turn(*this);
  cudaStream_t stream = turn.LiveStream("a wait");
  turn.Join();
  Check(cudaStreamSynchronize(stream), "running the queued work");
}

Graph Queue::Record(const std::function<void()>& work) {
  const Turn turn(*this);
  turn.LiveStream("a recording");
  // In this mode the calls of other threads, such as the host's own, do not spoil it.
  Check(cudaStreamBeginCapture(recorder_.stream.get(), cudaStreamCaptureModeThreadLocal),
        "starting a recording");
  target_ = &recorder_;
  std::exception_ptr failure;
  const auto attempt = [&](const auto& part) {
    try {
      part();
    } catch (...) {
      if (!failure) failure = std::current_exception();
    }
  };
  attempt(work);
  attempt([&] { turn.Join(); });  // Even after a failure: a capture must not end with it open.
  target_ = &live_;

  cudaGraph_t graph = nullptr;
  const cudaError_t status = cudaStreamEndCapture(recorder_.stream.get(), &graph);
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
  cudaStream_t stream = turn.LiveStream("a replay");
  turn.Join();
  Check(cudaGraphLaunch(graph.get(), stream), "replaying a recording");
}

}  // namespace singa::cuda
