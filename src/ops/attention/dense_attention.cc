// Attention on a batch [rows, positions, features] that is not packed.

#include "ops/attention/method.h"
#include "ops/attention/padder.h"
#include "ops/rows/row_kernel.h"
#include "ops/runtime/checks.h"

namespace singa::ops {
namespace {

class BlockedAttention final : public AttentionMethod {
 public:
  explicit BlockedAttention(AttentionProblem problem) : problem_(std::move(problem)) {}

  size_t scratch_bytes() const override {
    const int64_t keys = problem_.cache.defined() ? problem_.cache.shape()[1] : problem_.keys;
    return (problem_.backward ? 2 : 1) * sizeof(float) *
           problem_.kernel.ScratchSize(problem_.rows, problem_.queries, keys);
  }
  void Forward(const Pass& pass) override {
    pass.kernel.Forward(
        problem_.cache.defined() ? ExtendCache(problem_.cache, *problem_.position, pass.x) : pass.x,
        pass.y, pass.workspace.scratch);
  }
  void Backward(const Pass& pass, const Tensor& dy, const Attention::Operands& dx) override {
    pass.kernel.Backward(pass.x, dy, dx, pass.workspace.scratch);
  }

 private:
  AttentionProblem problem_;
};

class FusedAttention final : public AttentionMethod {
 public:
  FusedAttention(std::unique_ptr<AttentionPlan> plan, const AttentionSpec& spec)
      : plan_(std::move(plan)), spec_(spec) {}

  bool fused() const override { return true; }
  size_t scratch_bytes() const override {
    WorkspaceAllocator scratch;
    Divide(scratch);
    return scratch.bytes();
  }
  size_t saved_bytes() const override { return plan_->saved_bytes(); }

  void Forward(const Pass& pass) override {
    const Scratch scratch = Start(pass);
    plan_->Forward(pass.x, scratch.lengths.integers, pass.y, {scratch.rest, pass.workspace.saved});
    ClearPadding(pass, pass.y, true);
  }
  void Backward(const Pass& pass, const Tensor& dy, const Attention::Operands& dx) override {
    const Scratch scratch = Start(pass);
    plan_->Backward(pass.x, scratch.lengths.integers, pass.y, dy, dx,
                    {scratch.rest, pass.workspace.saved});
    ClearPadding(pass, dx.queries, true);
    ClearPadding(pass, dx.keys, false);
    ClearPadding(pass, dx.values, false);
  }

 private:
  struct Scratch {
    LengthTensors lengths;
    Tensor rest;
  };

  Scratch Divide(WorkspaceAllocator& scratch) const {
    return {{spec_.batch, scratch}, scratch.TakeBytes(plan_->scratch_bytes())};
  }

  Scratch Start(const Pass& pass) const {
    WorkspaceAllocator memory(pass.workspace.scratch);
    Scratch scratch = Divide(memory);
    if (!spec_.has_lengths) return scratch;
    BackendOf(pass.y).RunRows({LengthRows{
        1, static_cast<int>(spec_.batch), static_cast<int>(spec_.queries),
        static_cast<int>(spec_.keys), pass.kernel.padding.values, scratch.lengths.pointers()}});
    return scratch;
  }

  void ClearPadding(const Pass& pass, const Tensor& x, bool queries) const {
    if (!spec_.has_lengths) return;
    const Shape& shape = x.shape();
    BackendOf(x).RunRows({ClearPaddingRows{shape[0] * shape[1], static_cast<int>(shape[2]),
                                           shape[1], x.strides()[1], pass.kernel.padding, queries,
                                           static_cast<BFloat16Element*>(x.address())}});
  }

  std::unique_ptr<AttentionPlan> plan_;
  AttentionSpec spec_;
};

}  // namespace

std::unique_ptr<AttentionMethod> MakeDenseAttention(const AttentionProblem& problem,
                                                    Device* fusing) {
  if (fusing == nullptr) return std::make_unique<BlockedAttention>(problem);
  AttentionSpec spec = problem.SpecOfOperands();
  spec.has_lengths = problem.padded;
  // A query that is padding may have no key in its window, and cuDNN gives such a one no meaning.
  if (problem.cache.defined() || (spec.causal && spec.queries != spec.keys) ||
      (spec.has_lengths && spec.window > 0))
    return nullptr;
  std::unique_ptr<AttentionPlan> plan = AttentionPlan::Make(*fusing, spec);
  return plan ? std::make_unique<FusedAttention>(std::move(plan), spec) : nullptr;
}

}  // namespace singa::ops
