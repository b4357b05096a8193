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
    WorkspaceAllocator scratch;
    const Buffers buffers = Divide(context, destination_.shape()[0], scratch);
    if (buffers.head) buffers.head->affine().Reserve(false);
    return {.scratch_bytes = scratch.bytes()};
  }
  void Forward(const OpContext& context) override {
    const Tensor& tokens = context.packing->scored;
    if (!tokens.defined()) return;
    WorkspaceAllocator scratch(context.workspace.scratch);
    const auto [head, features, factor] = Divide(context, tokens.size(), scratch);
    if (head) head->Round();
    Score(context, head, tokens, features, factor, destination_.Slice(0, 0, tokens.size()));
  }
  void Backward(const OpContext& /*context*/) override {}

 private:
  struct Buffers {
    std::optional<AffineInputs> head;
    Tensor features, factor;
  };

  Buffers Divide(const OpContext& context, int64_t rows, WorkspaceAllocator& scratch) const {
    const Shape shape{rows, LastSize(context.input_shape())};
    const DType type = TypeOn(*context.device);
    const Tensor features = scratch.Take(shape);
    return {HeadOf(context, DType::kFloat32, scratch), features,
            type == DType::kFloat32 ? features : scratch.Take(shape, type)};
  }

  Tensor destination_;
};

}  // namespace

PackedScoresOp::PackedScoresOp(const OpContext& original, std::optional<WeightOrder> head)
    : classes_(LastSize(original.input_shape())),
      weight_input_(original.inputs.size()),
      head_(head) {}

bool PackedScoresOp::TakesAsStored(size_t input, DType stored, Format /*own*/,
                                   const Device& device) const {
  return input == weight_input_ && stored == DType::kBFloat16 &&
         (!device.asynchronous() || TypeOn(device) == stored);
}

double PackedScoresOp::flops(const OpContext& context) const {
  return head_ ? 2 * static_cast<double>(context.input_shape().elements() * classes_) : 0;
}

std::optional<AffineInputs> PackedScoresOp::HeadOf(const OpContext& context, DType scores,
                                                   WorkspaceAllocator& scratch) const {
  if (!head_) return std::nullopt;
  return AffineInputs(context, weight_input_, head_ == WeightOrder::kInputsFirst,
                      {TypeOn(*context.device), scores}, scratch);
}

void PackedScoresOp::Score(const OpContext& context, const std::optional<AffineInputs>& head,
                           const Tensor& tokens, const Tensor& features, const Tensor& factor,
                           const Tensor& scores) {
  LookUp(AsRows(context.input()), tokens, head ? features : scores);
  if (!head) return;
  Copy(features, {factor});
  head->affine().Forward(factor, scores);
}

void ReadPackedScores(const Tensor& scores, const Tensor& destination) {
  const Operand input{scores.shape()};
  Emit(MakeOp<ReadScoresOp>(OpContext{.inputs = {&input, 1}, .outputs = {}}, std::nullopt,
                            destination),
       {&scores, 1});
}

}  // namespace singa::ops
