#include "ops/loss/packed_scores.h"

#include "ops/apply.h"
#include "ops/kernels/lookup.h"
#include "ops/shapes.h"

namespace singa::ops {
namespace {

class ReadScoresOp final : public PackedScoresOp {
 public:
  ReadScoresOp(const OpContext& original, std::optional<WeightOrder> head, Tensor destination)
      : PackedScoresOp(original, head), destination_(std::move(destination)) {}

  OpTraits traits() const override {
    return {.name = "ReadScores", .effect = OpTraits::Effect::kWrites};
  }
  std::shared_ptr<Op> ForPackedScores(const OpContext& context,
                                      std::optional<WeightOrder> head) const override {
    return MakeOp<ReadScoresOp>(context, head, destination_);
  }

  OpMemory Prepare(const OpContext& context) override {
    HeadOf(context).Reserve(false);
    return {.scratch_bytes =
                destination_.shape()[0] * LastSize(context.input_shape()) * sizeof(float)};
  }
  void Forward(const OpContext& context) override {
    const Tensor& tokens = context.packing->scored;
    if (!tokens.defined()) return;
    const Tensor features =
        context.workspace.scratch.Carve(0, {tokens.size(), LastSize(context.input_shape())});
    const Tensor scores = destination_.Slice(0, 0, tokens.size());
    const Affine head = HeadOf(context);
    LookUp(AsRows(context.input()), tokens, head.weight.defined() ? features : scores);
    if (head.weight.defined()) head.Forward(features, scores);
  }
  void Backward(const OpContext& /*context*/) override {}

 private:
  Tensor destination_;
};

}  // namespace

PackedScoresOp::PackedScoresOp(const OpContext& original, std::optional<WeightOrder> head)
    : classes_(LastSize(original.input_shape())),
      weight_input_(original.inputs.size()),
      head_(head) {}

bool PackedScoresOp::TakesAsStored(size_t input, DType stored, Format /*own*/,
                                   const Device& device) const {
  return input == weight_input_ && stored == DType::kBFloat16 && !device.asynchronous();
}

double PackedScoresOp::flops(const OpContext& context) const {
  return head_ ? 2 * static_cast<double>(context.input_shape().elements() * classes_) : 0;
}

Affine PackedScoresOp::HeadOf(const OpContext& context) const {
  if (!head_) return {};
  return {context.input(weight_input_), context.optional_input(weight_input_ + 1),
          head_ == WeightOrder::kInputsFirst, context.inputs[weight_input_].int8};
}

void ReadPackedScores(const Tensor& scores, const Tensor& destination) {
  const Operand input{scores.shape()};
  Emit(MakeOp<ReadScoresOp>(OpContext{.inputs = {&input, 1}, .outputs = {}}, std::nullopt,
                            destination),
       {&scores, 1});
}

}  // namespace singa::ops
