// The mean cross-entropy and the accuracy of a batch.

#include "ops/apply.h"
#include "ops/kernels/elementwise.h"
#include "ops/kernels/softmax.h"
#include "ops/loss/linear_cross_entropy.h"
#include "ops/loss/tallies.h"
#include "ops/shapes.h"

namespace singa::ops {
namespace {

/// Its first inputs are the scores, which it reads in either type, the labels and the accuracy's
/// tally.
class ClassificationOp : public TallyOp {
 public:
  explicit ClassificationOp(const Classification& task)
      : rows_{task.labels.size(), task.classes}, top_k_(task.top_k), ignored_(task.ignored) {}

  Format InputFormat(size_t input, Format offered, Format own) const final {
    return {own.layout, input == 0 ? offered.dtype : own.dtype};
  }
  bool PassesGradient(size_t input) const final { return input == 0; }

 protected:
  const Shape& rows() const { return rows_; }
  int64_t top_k() const { return top_k_; }
  float ignored() const { return ignored_; }
  Tensor ScoresOf(const OpContext& context) const { return context.input().Reshape(rows_); }
  Targets TargetsOf(const OpContext& context) const {
    return {context.input(1).Reshape({rows_[0]}), ignored_};
  }

 private:
  Shape rows_;
  int64_t top_k_;
  float ignored_;
};

class TallyAccuracyOp final : public ClassificationOp {
 public:
  using ClassificationOp::ClassificationOp;

  OpTraits traits() const override { return TraitsOf("TallyAccuracy", 0); }
  OpMemory Prepare(const OpContext& /*context*/) override { return {}; }
  void Forward(const OpContext& context) override {
    TopKAccuracy(TargetsOf(context), ScoresOf(context), top_k(), context.input(2));
  }
  void Backward(const OpContext& /*context*/) override {}
};

class TallyCrossEntropyOp final : public ClassificationOp {
 public:
  TallyCrossEntropyOp(const Classification& task, const CrossEntropyLoss& loss)
      : ClassificationOp(task), smoothing_(loss.smoothing), weight_(loss.weight) {}

  OpTraits traits() const override { return TraitsOf("TallyCrossEntropy", weight_); }
  std::shared_ptr<Op> ForPackedScores(const OpContext& context,
                                      std::optional<WeightOrder> head) const override {
    return MakeLinearCrossEntropyOp(context, head, {top_k(), ignored(), smoothing_, weight_});
  }

  OpMemory Prepare(const OpContext& /*context*/) override {
    const size_t column_bytes = rows()[0] * sizeof(float);
    return {.scratch_bytes = column_bytes, .saved_bytes = 2 * column_bytes};
  }

  void Forward(const OpContext& context) override {
    CrossEntropy(SpecOf(context), ScoresOf(context),
                 {.normalizers = NormalizersOf(context),
                  .row_losses = context.workspace.scratch.Carve(0, {rows()[0]}),
                  .loss = context.input(kLossInput),
                  .accuracy = context.input(kAccuracyInput),
                  .top_k = top_k()});
    Copy(context.input(kLossInput), {context.optional_input(kPerplexityInput)});
  }

  void Backward(const OpContext& context) override {
    CrossEntropyBackward(SpecOf(context), ScoresOf(context), NormalizersOf(context),
                         context.input(kStepLabelsInput), weight_,
                         Reshaped(context.input_grad(), rows()));
  }

 private:
  CrossEntropySpec SpecOf(const OpContext& context) const {
    return {TargetsOf(context), smoothing_, context.input(kClassWeightsInput)};
  }
  Tensor NormalizersOf(const OpContext& context) const {
    return context.workspace.saved.Carve(0, {rows()[0], 2});
  }

  float smoothing_, weight_;
};

}  // namespace

void TallyAccuracy(const Classification& task, const Tensor& tally) {
  Emit(MakeOp<TallyAccuracyOp>(task), std::array{task.scores, task.labels, tally});
}

void TallyCrossEntropy(const Classification& task, const CrossEntropyLoss& loss) {
  std::vector<Tensor> inputs = {task.scores, task.labels,      loss.accuracy,
                                loss.loss,   loss.step_labels, loss.class_weights};
  if (loss.perplexity.defined()) inputs.push_back(loss.perplexity);
  Emit(MakeOp<TallyCrossEntropyOp>(task, loss), inputs);
}

}  // namespace singa::ops
