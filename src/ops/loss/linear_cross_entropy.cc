#include "ops/loss/linear_cross_entropy.h"

#include <algorithm>

#include "core/ceil_divide.h"
#include "ops/apply.h"
#include "ops/kernels/lookup.h"
#include "ops/kernels/softmax.h"
#include "ops/loss/packed_scores.h"
#include "ops/loss/tallies.h"
#include "ops/runtime/workspace_allocator.h"
#include "ops/shapes.h"

namespace singa::ops {
namespace {

/// The head and the loss of the tokens that have labels. No chunk's scores outlast it, so the
/// forward pass of training already finds the gradient of the features, and saves that. Only a head
/// that trains has its scores computed again. In bf16 the head's factors and scores are bfloat16.
class LinearCrossEntropyOp final : public PackedScoresOp {
 public:
  LinearCrossEntropyOp(const OpContext& original, std::optional<WeightOrder> head,
                       const CrossEntropySettings& settings)
      : PackedScoresOp(original, head), settings_(settings) {}

  OpTraits traits() const override {
    return TallyOp::TraitsOf("LinearCrossEntropy", settings_.weight);
  }

  OpMemory Prepare(const OpContext& context) override {
    // A GPU needs more rows to fill it.
    const size_t chunk_bytes = size_t{context.device->asynchronous() ? 192U : 48U} << 20;
    const auto chunk_scores = static_cast<int64_t>(chunk_bytes / SizeOf(TypeOn(*context.device)));
    constexpr int64_t kFewestRows = 64;  // Fewer would not make up for reading the weight.
    most_rows_ =
        std::min(context.input_shape()[1], std::max(kFewestRows, chunk_scores / classes()));
    WorkspaceAllocator scratch;
    const Chunk chunk = Divide(context, most_rows_, scratch);
    if (chunk.head) chunk.head->affine().Reserve(context.wants_grad(0));
    const size_t features = context.input_shape().elements() * sizeof(float);
    return {.scratch_bytes = scratch.bytes(), .saved_bytes = context.wants_grad(0) ? features : 0};
  }

  void Forward(const OpContext& context) override {
    Fill(context.input(kLossInput), 0);
    Fill(context.input(kAccuracyInput), 0);
    ForEachChunk(context, [&](const Chunk& chunk, int64_t first) {
      Copy(chunk.tallies.Select(0, 0), {context.input(kLossInput), Write::kAdd});
      Copy(chunk.tallies.Select(0, 1), {context.input(kAccuracyInput), Write::kAdd});
      if (!context.wants_grad(0)) return;
      Differentiate(context, chunk);
      const Sink dx{SavedOf(context).Slice(0, first, first + chunk.labels.size())};
      chunk.head ? chunk.head->affine().Backward(chunk.factor, chunk.scores, {}, dx)
                 : Copy(chunk.scores, dx);
    });
    if (weight_input() > kPerplexityInput)
      Copy(context.input(kLossInput), {context.input(kPerplexityInput)});
  }

  void Backward(const OpContext& context) override {
    if (context.wants_grad(0))
      LookUpBackward(context.packing->scored, SavedOf(context), AsRows(context.input_grad()));
    Affine::Gradients sinks{context.input_grad(weight_input()),
                            context.input_grad(weight_input() + 1)};
    if (!sinks.weight && !sinks.bias) return;
    ForEachChunk(context, [&](const Chunk& chunk, int64_t /*first*/) {
      Differentiate(context, chunk);
      if (chunk.head) chunk.head->affine().Backward(chunk.factor, chunk.scores, sinks, {});
      sinks.weight.write = sinks.bias.write = Write::kAdd;
    });
  }

 private:
  struct Chunk {
    std::optional<AffineInputs> head;
    Tensor features;
    Tensor factor;  ///< The features in the type of the scores.
    Tensor scores, normalizers, losses, tallies;
    Tensor labels = {};
  };

  /// Any copies of the head come first, and so stay in place for all the chunks.
  Chunk Divide(const OpContext& context, int64_t rows, WorkspaceAllocator& scratch) const {
    const DType type = TypeOn(*context.device);
    const bool rounds = type == DType::kBFloat16;
    const std::optional<AffineInputs> head = HeadOf(context, type, scratch);
    const Shape shape{rows, LastSize(context.input_shape())};
    const Tensor features = scratch.Take(shape);
    return {head,
            features,
            rounds ? scratch.Take(shape, type) : features,
            Affine::TakeOutputs(scratch, rows, classes(), type),
            scratch.Take({rows, 2}),
            scratch.Take({rows}),
            scratch.Take({2, 2})};
  }

  static Tensor SavedOf(const OpContext& context) {
    return context.workspace.saved.Carve(
        0, {context.packing->scored.size(), LastSize(context.input_shape())});
  }

  CrossEntropySpec SpecOf(const OpContext& context, const Chunk& chunk) const {
    return {
        {chunk.labels, settings_.ignored}, settings_.smoothing, context.input(kClassWeightsInput)};
  }

  /// Calls `visit(chunk, the number of its first token among the scored)` with its loss tallied.
  template <typename Visit>
  void ForEachChunk(const OpContext& context, const Visit& visit) const {
    const Packing& packing = *context.packing;
    const int64_t count = packing.scored.size();
    const int64_t rows = CeilDivide(count, CeilDivide(count, most_rows_));
    for (int64_t first = 0; first < count; first += rows) {
      const int64_t end = std::min(first + rows, count);
      WorkspaceAllocator scratch(context.workspace.scratch);
      Chunk chunk = Divide(context, end - first, scratch);
      chunk.labels = packing.labels.Slice(0, first, end);
      if (first == 0 && chunk.head) chunk.head->Round();
      Score(context, chunk.head, packing.scored.Slice(0, first, end), chunk.features, chunk.factor,
            chunk.scores);
      CrossEntropy(SpecOf(context, chunk), chunk.scores,
                   {chunk.normalizers, chunk.losses, chunk.tallies.Select(0, 0),
                    chunk.tallies.Select(0, 1), settings_.top_k});
      visit(chunk, first);
    }
  }

  /// Replaces the scores by their gradient.
  void Differentiate(const OpContext& context, const Chunk& chunk) const {
    CrossEntropyBackward(SpecOf(context, chunk), chunk.scores, chunk.normalizers,
                         context.input(kStepLabelsInput), settings_.weight, {chunk.scores});
  }

  CrossEntropySettings settings_;
  int64_t most_rows_ = 0;
};

}  // namespace

std::shared_ptr<Op> MakeLinearCrossEntropyOp(const OpContext& original,
                                             std::optional<WeightOrder> head,
                                             const CrossEntropySettings& settings) {
  return MakeOp<LinearCrossEntropyOp>(original, head, settings);
}

}  // namespace singa::ops
