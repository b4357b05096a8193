#include "backend/cuda/libraries/attention.h"

#include "backend/cuda/cuda_backend.h"
#include "core/check.h"

namespace singa::cuda {
namespace {

using Operands = ops::Attention::Operands;

class CudnnAttention final : public ops::AttentionPlan {
 public:
  CudnnAttention(Queue& queue, cudnnHandle_t handle, const AttentionKernels& kernels,
                 const ops::AttentionSpec& spec)
      : queue_(queue), handle_(handle), kernels_(kernels), spec_(spec) {}

  size_t scratch_bytes() const override { return kernels_.workspace_bytes(); }
  size_t saved_bytes() const override { return spec_.statistics_bytes(); }

  void Forward(const Operands& x, const Lengths& lengths, const Tensor& y,
               const Workspace& workspace) override {
    const Queue::Turn turn(queue_);
    Check(cudnnSetStream(handle_, turn.stream()), "attending");
    kernels_.Forward(handle_, AddressesOf(x, lengths, y, workspace), workspace.scratch.address());
  }

  void Backward(const Operands& x, const Lengths& lengths, const Tensor& y, const Tensor& dy,
                const Operands& dx, const Workspace& workspace) override {
    Require(spec_.backward, "attention was planned without a backward pass");
    AttentionKernels::Addresses at = AddressesOf(x, lengths, y, workspace);
    at.dq = QueriesAt(dx.queries, spec_.query_pitch);
    at.dk = KeysAt(dx.keys);
    at.dv = KeysAt(dx.values);
    at.dy = QueriesAt(dy, spec_.width());
    const Queue::Turn turn(queue_);
    Check(cudnnSetStream(handle_, turn.stream()), "attending");
    kernels_.Backward(handle_, at, workspace.scratch.address());
  }

 private:
  /// The samples may also follow each other along the tensor's second axis, as packed rows do.
  void* AddressOf(const Tensor& x, int64_t positions, int64_t heads, int64_t pitch) const {
    const Shape& shape = x.shape();
    Require(shape.rank() == 3 && shape[0] * shape[1] == spec_.batch * positions &&
                shape[2] == heads * spec_.head_size && (shape[1] == 1 || x.strides()[1] == pitch) &&
                (shape[0] == 1 || x.strides()[0] == positions * pitch) &&
                x.dtype() == DType::kBFloat16 && reinterpret_cast<uintptr_t>(x.address()) % 16 == 0,
            "attention was planned for tensors of another shape, type or alignment");
    return x.address();
  }
  void* QueriesAt(const Tensor& x, int64_t pitch) const {
    return AddressOf(x, spec_.queries, spec_.heads, pitch);
  }
  void* KeysAt(const Tensor& x) const {
    return AddressOf(x, spec_.keys, spec_.key_heads, spec_.key_pitch);
  }

  AttentionKernels::Addresses AddressesOf(const Operands& x, const Lengths& lengths,
                                          const Tensor& y, const Workspace& workspace) const {
    return {.q = QueriesAt(x.queries, spec_.query_pitch),
            .k = KeysAt(x.keys),
            .v = KeysAt(x.values),
            .y = QueriesAt(y, spec_.width()),
            .query_lengths = spec_.has_lengths ? lengths.queries.address() : nullptr,
            .key_lengths = spec_.has_lengths ? lengths.keys.address() : nullptr,
            .statistics = spec_.backward ? workspace.saved.address() : nullptr};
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
