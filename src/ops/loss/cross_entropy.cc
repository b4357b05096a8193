#include "ops/apply.h"
#include "ops/kernels/affine.h"
#include "ops/kernels/lookup.h"
#include "ops/kernels/softmax.h"
#include "ops/onnx/writer.h"
#include "ops/runtime/workspace_allocator.h"
#include "ops/shapes.h"
#include "singa/ops/ops.h"

namespace singa {
namespace ops {
namespace {

/// The cross-entropy of each row of scores against its label. It stores no probabilities.
class CrossEntropyOp final : public Op {
 public:
  OpTraits traits() const override { return {.name = "CrossEntropy"}; }
  Format InputFormat(size_t input, Format offered, Format own) const override {
    return {own.layout, input == 0 ? offered.dtype : own.dtype};
  }
  bool PassesGradient(size_t input) const override { return input == 0; }

  OpMemory Prepare(const OpContext& context) override {
    adds_ = context.wants_grad(0) && context.inputs[0].write == Write::kAdd;
    WorkspaceAllocator scratch;
    Divide(context, scratch);
    return {.reads_outputs = false,
            .scratch_bytes = scratch.bytes(),
            .saved_bytes = 2 * context.output_shape().elements() * sizeof(float)};
  }

  void Forward(const OpContext& context) override {
    WorkspaceAllocator scratch(context.workspace.scratch);
    const Buffers buffers = Divide(context, scratch);
    const CrossEntropySpec spec = SpecOf(context, buffers);
    const Tensor losses = context.output().Reshape(spec.targets.labels.shape());
    Binary(Bound{.larger = true}, spec.targets.labels, buffers.zero, {losses});
    RequireIds(losses, spec.class_weights.size());
    CrossEntropy(spec, AsRows(context.input()),
                 {NormalizersOf(context), losses, buffers.tallies.Select(0, 0),
                  buffers.tallies.Select(0, 1)});
  }

  /// It takes the gradient of the sum, as of a step with one label, and scales each row of that.
  void Backward(const OpContext& context) override {
    WorkspaceAllocator scratch(context.workspace.scratch);
    const Buffers buffers = Divide(context, scratch);
    const Sink dx = AsRows(context.input_grad());
    const Tensor slopes = AsRows(adds_ ? buffers.slopes : dx.tensor);
    CrossEntropyBackward(SpecOf(context, buffers), AsRows(context.input()), NormalizersOf(context),
                         buffers.zero, 1, {slopes});
    Binary(ChainRule{}, context.output_grad().Reshape({slopes.shape()[0], 1}), slopes, dx);
  }

  onnx::Names Export(onnx::Writer& out) const override {
    const std::string zero = out.Real(0);
    const std::string last = out.List({-1});
    const std::string classes = out.Cast(out.Add("Max", {out.Input(1), zero}), onnx::kInt64Type);
    const std::string picked =
        out.Add("GatherElements",
                {out.Add("LogSoftmax", {out.Input()}), out.Add("Unsqueeze", {classes, last})},
                {{"axis", int64_t{-1}}});
    return {out.Add("Where", {out.Add("Less", {out.Input(1), zero}), zero,
                              out.Add("Neg", {out.Add("Squeeze", {picked, last})})})};
  }

 private:
  struct Buffers {
    Tensor ones, zero, tallies, slopes;
  };

  Buffers Divide(const OpContext& context, WorkspaceAllocator& scratch) const {
    const Operand& scores = context.inputs[0];
    return {scratch.Take({LastSize(scores.shape)}), scratch.Take({1}), scratch.Take({2, 2}),
            adds_ ? scratch.Take(scores.shape, scores.format.dtype) : Tensor()};
  }

  /// Also fills in the constants.
  static CrossEntropySpec SpecOf(const OpContext& context, const Buffers& buffers) {
    Fill(buffers.ones, 1);
    Fill(buffers.zero, 0);
    return {.targets = {context.input(1).Reshape({context.input(1).size()})},
            .class_weights = buffers.ones};
  }

  static Tensor NormalizersOf(const OpContext& context) {
    return context.workspace.saved.Carve(0, {context.output_shape().elements(), 2});
  }

  bool adds_ = false;
};

}  // namespace
}  // namespace ops

Tensor CrossEntropy(const Tensor& scores, const Tensor& labels) {
  const Shape& shape = scores.shape();
  Require(shape.rank() > 1 && scores.size() > 0 &&
              labels.shape() == ops::Leading(shape, shape.rank() - 1),
          "cross-entropy takes scores [..., classes] and labels [...], not {} and {}", shape,
          labels.shape());
  return ops::Apply<ops::CrossEntropyOp>({scores, labels}, labels.shape());
}

}  // namespace singa
