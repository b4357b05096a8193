// What lets the host run ahead: recorded work, and copies to the host that nobody waits for.

#include "backend/cuda/cuda_backend.h"
#include "core/check.h"

namespace singa::cuda {
namespace {

class PinnedReadback final : public ops::Readback {
 public:
  PinnedReadback(std::shared_ptr<Queue> queue, size_t bytes)
      : queue_(std::move(queue)), bytes_(bytes) {
    const DeviceScope scope(queue_->index());
    host_ = MakePinned(bytes);
    arrived_ = MakeEvent();
  }
  PinnedReadback(const PinnedReadback&) = delete;
  PinnedReadback& operator=(const PinnedReadback&) = delete;

  ~PinnedReadback() override {
    const DeviceScope scope(queue_->index());
    cudaEventSynchronize(arrived_.get());
  }

  void Start(const Tensor& tensor) override {
    Require(tensor.IsDense() && tensor.bytes() == bytes_, "cannot read {} back into {} bytes",
            tensor.shape(), bytes_);
    if (bytes_ == 0) return;
    const Queue::Turn turn(*queue_);
    cudaStream_t stream = turn.LiveStream("a copy to the host");
    Check(cudaMemcpyAsync(host_.get(), tensor.address(), bytes_, cudaMemcpyDeviceToHost, stream),
          "copying to the host");
    Check(cudaEventRecord(arrived_.get(), stream), "copying to the host");
  }

  std::span<const std::byte> Wait() override {
    const DeviceScope scope(queue_->index());
    Check(cudaEventSynchronize(arrived_.get()), "running the queued work");
    return {static_cast<const std::byte*>(host_.get()), bytes_};
  }

 private:
  std::shared_ptr<Queue> queue_;
  size_t bytes_;
  PinnedMemory host_;
  Event arrived_;
};

class RecordedGraph final : public ops::RecordedWork {
 public:
  RecordedGraph(std::shared_ptr<Queue> queue, Graph graph)
      : queue_(std::move(queue)), graph_(std::move(graph)) {}

  void Replay() override { queue_->Replay(graph_); }

 private:
  std::shared_ptr<Queue> queue_;
  Graph graph_;
};

}  // namespace

std::unique_ptr<ops::Readback> CudaBackend::MakeReadback(size_t bytes) {
  return std::make_unique<PinnedReadback>(context_.queue, bytes);
}

std::unique_ptr<ops::RecordedWork> CudaBackend::Record(const std::function<void()>& work) {
  return std::make_unique<RecordedGraph>(context_.queue, queue().Record(work));
}

}  // namespace singa::cuda
