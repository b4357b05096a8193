#pragma once

#include <optional>

#include "ops/linear/affine_inputs.h"
#include "ops/op.h"

namespace singa::ops {

/// The base of what Op::ForPackedScores returns. A language model's scores would be the largest
/// tensor of a step, so it makes them for a few of the wanted tokens at a time.
class PackedScoresOp : public Op {
 public:
  bool TakesAsStored(size_t input, DType stored, Format own, const Device& device) const override;
  bool PassesGradient(size_t input) const final { return input == 0 || input >= weight_input_; }
  double flops(const OpContext& context) const final;
  onnx::Names Export(onnx::Writer& /*out*/) const final { return {}; }

 protected:
  /// `original` is the context of the op that it stands for.
  PackedScoresOp(const OpContext& original, std::optional<WeightOrder> head);

  int64_t classes() const { return classes_; }
  /// The number of the head's weight among the inputs. Its bias is the next.
  size_t weight_input() const { return weight_input_; }
  /// That of the head's factors.
  DType TypeOn(const Device& device) const {
    return head_ && device.keeps_bfloat16() ? DType::kBFloat16 : DType::kFloat32;
  }
  /// Returns nothing if the first input already is the scores. `scores` is their type.
  std::optional<AffineInputs> HeadOf(const OpContext& context, DType scores,
                                     WorkspaceAllocator& scratch) const;
  /// Puts the scores of those tokens into `scores`. The other two are room for their features, in
  /// float32 and in the type of the head's factors.
  static void Score(const OpContext& context, const std::optional<AffineInputs>& head,
                    const Tensor& tokens, const Tensor& features, const Tensor& factor,
                    const Tensor& scores);

 private:
  int64_t classes_;
  size_t weight_input_;
  std::optional<WeightOrder> head_;
};

/// For Layer::Define in a net that generates. In each pass, the first rows of `destination`
/// [rows, classes] get the scores of Packing::scored. The net must turn out to be packed.
void ReadPackedScores(const Tensor& scores, const Tensor& destination);

}  // namespace singa::ops
