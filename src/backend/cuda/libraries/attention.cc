#include "backend/cuda/libraries/attention.h"

#include "backend/cuda/cuda_backend.h"
#include "core/check.h"

namespace singa::cuda {
namespace {

class CudnnAttention final : public ops::AttentionPlan {
 public:
  CudnnAttention(Queue& queue, cudnnHandle_t handle, const AttentionKernels& kernels,
                 const ops::AttentionSpec& spec)
      : queue_(queue), handle_(handle), kernels_(kernels), spec_(spec) {}

  size_t scratch_bytes() const override { return kernels_.workspace_bytes(); }
  size_t saved_bytes() const override {
    return spec_.backward ? spec_.batch * spec_.heads * spec_.length * sizeof(float) : 0;
  }

  void Forward(const Tensor& packed, const Tensor& y, const Workspace& workspace) override {
    const Queue::Turn turn(queue_);
    Check(cudnnSetStream(handle_, turn.stream()), "attending");
    kernels_.Forward(handle_,
                     {AddressOf(packed, 3), AddressOf(y, 1),
                      spec_.backward ? workspace.saved.address() : nullptr},
                     workspace.scratch.address());
  }

  void Backward(const Tensor& packed, const Tensor& y, const Tensor& dy, const Tensor& dpacked,
                const Workspace& workspace) override {
    Require(spec_.backward, "attention was planned without a backward pass");
    const Queue::Turn turn(queue_);
    Check(cudnnSetStream(handle_, turn.stream()), "attending");
    kernels_.Backward(handle_,
                      {AddressOf(packed, 3), AddressOf(y, 1), workspace.saved.address(),
                       AddressOf(dy, 1), AddressOf(dpacked, 3)},
                      workspace.scratch.address());
  }

 private:
  /// For a tensor that has `parts` times the features of the heads.
  void* AddressOf(const Tensor& tensor, int64_t parts) const {
    Require(tensor.shape() == Shape{spec_.batch, spec_.length, parts * spec_.width()} &&
                tensor.IsDense() && tensor.dtype() == DType::kBFloat16 &&
                reinterpret_cast<uintptr_t>(tensor.address()) % 16 == 0,
            "attention was planned for tensors of another shape, type or alignment");
    return tensor.address();
  }

  Queue& queue_;
  cudnnHandle_t handle_;
  const AttentionKernels& kernels_;
  ops::AttentionSpec spec_;
};

}  // namespace

std::unique_ptr<ops::AttentionPlan> AttentionEngines::Plan(const ops::AttentionSpec& spec) {
  const Queue::Turn turn(*context_.queue);
  if (!kernels_.contains(spec)) {
    cudaStream_t stream = turn.LiveStream("making a plan");
    if (!handle_) handle_ = MakeCudnnHandle();
    Check(cudnnSetStream(handle_.get(), stream), "choosing a kernel");
    kernels_[spec] = FindAttentionKernels(handle_.get(), spec, context_.deterministic);
  }
  const AttentionKernels* const kernels = kernels_.at(spec).get();
  if (kernels == nullptr) return nullptr;
  return std::make_unique<CudnnAttention>(*context_.queue, handle_.get(), *kernels, spec);
}

std::unique_ptr<ops::AttentionPlan> CudaBackend::PlanAttention(const ops::AttentionSpec& spec) {
  return attention_->Plan(spec);
}

}  // namespace singa::cuda
