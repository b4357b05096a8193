// Attention on packed tokens, on a GPU. Its kernels want dense batches of a few fixed shapes, so
// each row is padded to its bucket's length, with its own copy of a shared prefix. The fused kernel
// is told the rows' lengths, and skips their padding.

#include <algorithm>
#include <map>

#include "core/ceil_divide.h"
#include "ops/attention/method.h"
#include "ops/attention/padder.h"

namespace singa::ops {
namespace {

using Operands = Attention::Operands;

/// How the rows are divided into batches of one shape.
struct Batching {
  int64_t batches, samples, length;

  Batching(const AttentionProblem& problem, int64_t bucket_length) {
    // cuBLAS takes all the heads' scores in one call only if each matrix of them is aligned.
    const auto aligned = [](int64_t count) { return CeilDivide(count, 4) * 4; };
    const int64_t places = std::max(
        {problem.tokens, problem.most_padded_elements / problem.width, aligned(problem.keys)});
    length = aligned(bucket_length);
    batches = CeilDivide(problem.rows, places / length);
    samples = CeilDivide(problem.rows, batches);
  }
};

/// The tensors of one batch. Without the fused kernel its keys and values have as many heads as its
/// queries, as one product can then serve all the samples.
struct PaddedBatch {
  LengthTensors lengths;
  Operands x = {}, dx = {};
  Tensor y = {}, dy = {};

  PaddedBatch(const AttentionProblem& problem, const Batching& batching, bool fused,
              WorkspaceAllocator& scratch)
      : lengths(batching.samples, scratch) {
    const auto take = [&](int64_t width) {
      return scratch.Take({batching.samples, batching.length, width},
                          fused ? DType::kBFloat16 : DType::kFloat32);
    };
    const int64_t key_width = fused ? problem.key_width : problem.width;
    x = {take(problem.width), take(key_width), take(key_width)};
    y = take(problem.width);
    if (!problem.backward) return;
    dx = {take(problem.width), take(key_width), take(key_width)};
    dy = fused ? take(problem.width) : y;
  }
};

class PaddedAttention final : public AttentionMethod {
 public:
  PaddedAttention(AttentionProblem problem, const Packing& packing, Device* fusing)
      : problem_(std::move(problem)), fusing_(fusing) {
    const Batching longest(problem_, packing.length);
    if (fused()) {
      std::unique_ptr<AttentionPlan> plan = AttentionPlan::Make(*fusing, SpecOf(longest));
      if (!plan) return;
      // The plans of shorter buckets are made when those first occur, and round their sizes up.
      kernel_bytes_ = 2 * plan->scratch_bytes();
      plans_[SpecOf(longest)] = std::move(plan);
    }
    for (int64_t length = 0; length < packing.length;) {
      length = packing.BucketLengthFor(length + 1);
      MakeRoomFor(Batching(problem_, length));
    }
  }

  bool usable() const { return !fused() || !plans_.empty(); }
  bool fused() const override { return fusing_ != nullptr; }
  size_t scratch_bytes() const override { return batch_bytes_ + AlignUp(kernel_bytes_); }
  size_t saved_bytes() const override { return saved_bytes_; }

  void Forward(const Pass& pass) override {
    if (AttentionPlan* const plan = PlanForFullRows(pass)) {
      plan->Forward(pass.x, {}, pass.y, pass.workspace);
      return;
    }
    ForEachBatch(pass, [&](const Padder& padder, const PaddedBatch& batch, const Step& step) {
      step.plan != nullptr
          ? step.plan->Forward(batch.x, batch.lengths.integers, batch.y, step.workspace)
          : step.kernel.Forward(batch.x, batch.y, step.workspace.scratch);
      padder.UnpadOutputs({pass.y, batch.y});
    });
  }

  void Backward(const Pass& pass, const Tensor& dy, const Operands& dx) override {
    if (AttentionPlan* const plan = PlanForFullRows(pass)) {
      plan->Backward(pass.x, {}, pass.y, dy, dx, pass.workspace);
      return;
    }
    ForEachBatch(pass, [&](const Padder& padder, const PaddedBatch& batch, const Step& step) {
      if (step.plan != nullptr) {
        padder.PadOutputs({{pass.y, batch.y}, {dy, batch.dy}});
        step.plan->Backward(batch.x, batch.lengths.integers, batch.y, batch.dy, batch.dx,
                            step.workspace);
      } else {
        padder.PadOutputs({{dy, batch.dy}});
        step.kernel.Backward(batch.x, batch.dy, batch.dx, step.workspace.scratch);
      }
      padder.UnpadInputs(
          {{dx.queries, batch.dx.queries}, {dx.keys, batch.dx.keys}, {dx.values, batch.dx.values}});
    });
  }

 private:
  /// What computes one batch: the plan, or the kernel if that is null.
  struct Step {
    AttentionPlan* plan;
    Attention kernel;
    Workspace workspace;
  };

  AttentionSpec SpecOf(const Batching& batching) const {
    AttentionSpec spec = problem_.SpecFor(batching.samples, batching.length, batching.length);
    spec.has_lengths = true;
    return spec;
  }

  void MakeRoomFor(const Batching& batching) {
    WorkspaceAllocator scratch;
    const PaddedBatch batch(problem_, batching, fused(), scratch);
    batch_bytes_ = std::max(batch_bytes_, scratch.bytes());
    if (fused()) {
      saved_bytes_ =
          std::max(saved_bytes_, batching.batches * AlignUp(SpecOf(batching).statistics_bytes()));
      return;
    }
    const int64_t pairs =
        problem_.kernel.ScratchSize(batching.samples, batching.length, batching.length);
    kernel_bytes_ = std::max(kernel_bytes_, (problem_.backward ? 2 : 1) * sizeof(float) * pairs);
  }

  /// Returns null if the device has no kernel for the spec that fits the scratch.
  AttentionPlan* PlanFor(const AttentionSpec& spec) {
    if (!plans_.contains(spec)) plans_[spec] = AttentionPlan::Make(*fusing_, spec);
    AttentionPlan* const plan = plans_.at(spec).get();
    return plan != nullptr && plan->scratch_bytes() <= kernel_bytes_ ? plan : nullptr;
  }

  /// Full rows already are a dense batch.
  AttentionPlan* PlanForFullRows(const Pass& pass) {
    return fused() && pass.packing->bucket.full ? PlanFor(problem_.SpecOfOperands()) : nullptr;
  }

  /// Calls `visit(padder, batch, step)` for each batch, once that has its inputs.
  void ForEachBatch(const Pass& pass, const auto& visit) {
    Batching batching(problem_, pass.packing->bucket.keys);
    if (fused() && PlanFor(SpecOf(batching)) == nullptr) batching = {problem_, problem_.keys};
    WorkspaceAllocator scratch(pass.workspace.scratch);
    WorkspaceAllocator saved(pass.workspace.saved);
    const PaddedBatch batch(problem_, batching, fused(), scratch);
    Step step{fused() ? PlanFor(SpecOf(batching)) : nullptr,
              pass.kernel,
              {scratch.TakeBytes(kernel_bytes_), {}}};
    step.kernel.padded_length = pass.packing->length;
    // The padding comes last, so no real query of causal attention sees it.
    if (!step.kernel.causal) step.kernel.padding = Padding(batch.lengths.float_keys);
    for (int64_t first = 0; first < problem_.rows; first += batching.samples) {
      step.kernel.first_sample = first;
      if (fused()) step.workspace.saved = saved.TakeBytes(step.plan->saved_bytes());
      const Padder padder(*pass.packing, first, problem_.head_size());
      padder.PadInputs({{pass.x.queries, batch.x.queries},
                        {pass.x.keys, batch.x.keys},
                        {pass.x.values, batch.x.values}},
                       batch.lengths);
      visit(padder, batch, step);
    }
  }

  AttentionProblem problem_;
  Device* fusing_;
  std::map<AttentionSpec, std::unique_ptr<AttentionPlan>> plans_;
  size_t batch_bytes_ = 0, kernel_bytes_ = 0, saved_bytes_ = 0;
};

}  // namespace

std::unique_ptr<AttentionMethod> MakePaddedAttention(const AttentionProblem& problem,
                                                     const Packing& packing, Device* fusing) {
  auto method = std::make_unique<PaddedAttention>(problem, packing, fusing);
  return method->usable() ? std::move(method) : nullptr;
}

}  // namespace singa::ops
