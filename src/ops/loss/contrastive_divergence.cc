#include <algorithm>

#include "ops/apply.h"
#include "ops/kernels/affine.h"
#include "ops/kernels/sampling.h"
#include "ops/layer_scope.h"
#include "ops/loss/tallies.h"
#include "ops/runtime/workspace_allocator.h"

namespace singa::ops {
namespace {

/// Its inputs are the visible units, the hidden ones, the tally, the weight and any biases. It
/// saves the reconstruction.
class ContrastiveDivergenceOp final : public TallyOp {
 public:
  ContrastiveDivergenceOp(const BoltzmannMachine& machine, float weight, Noise noise)
      : gaussian_(machine.gaussian), rounds_(machine.rounds), weight_(weight), noise_(noise) {
    size_t next = kWeight + 1;
    if (machine.bias.defined()) bias_ = next++;
    if (machine.visible_bias.defined()) visible_bias_ = next;
  }

  OpTraits traits() const override {
    OpTraits traits = TraitsOf("ContrastiveDivergence", weight_);
    if (weight_ != 0) traits.gradient = OpTraits::Gradient::kEstimated;
    return traits;
  }
  bool PassesGradient(size_t input) const override { return input >= kWeight; }
  double flops(const OpContext& context) const override {
    return 2 * static_cast<double>(context.input_shape(1).elements() * context.input_shape()[1]);
  }

  OpMemory Prepare(const OpContext& context) override {
    const int64_t visible = context.input_shape().elements();
    return {
        .scratch_bytes = (std::max(visible, context.input_shape(1).elements()) + 1) * sizeof(float),
        .saved_bytes = visible * sizeof(float)};
  }

  void Forward(const OpContext& context) override {
    const Tensor& tally = context.input(2);
    Descend(context, 0, context.input(1));
    const Tensor error = context.workspace.scratch.Carve(0, context.input_shape());
    Binary(ScaledDifference{}, context.input(), Reconstruction(context), {error});
    Binary(Times{}, error, error, {tally.Slice(0, 0, 1)});
    Fill(tally.Slice(0, 1, 2), static_cast<float>(error.shape()[0]));
  }

  void Backward(const OpContext& context) override {
    const Tensor hidden = context.workspace.scratch.Carve(0, context.input_shape(1));
    const Tensor zero = context.workspace.scratch.Carve(hidden.bytes(), {});
    const Tensor reconstruction = Reconstruction(context);
    const Affine affine{context.input(kWeight), context.optional_input(bias_)};
    for (int round = 0; round < rounds_; ++round) {
      if (round > 0) Descend(context, round, hidden);
      affine.Forward(reconstruction, hidden);
      if (!gaussian_) Unary(Sigmoid{}, hidden, hidden);
    }
    const ScaledDifference scaled{weight_};
    Affine::Gradients gradients{context.input_grad(kWeight), context.input_grad(bias_)};
    Fill(zero, 0);
    Binary(scaled, hidden, zero, {hidden});
    affine.Backward(reconstruction, hidden, gradients, {});
    gradients.weight.write = gradients.bias.write = Write::kAdd;
    Binary(scaled, zero, context.input(1), {hidden});
    affine.Backward(context.input(), hidden, gradients, {});
    Binary(scaled, reconstruction, context.input(), context.input_grad(visible_bias_));
  }

 private:
  static constexpr size_t kWeight = 3;

  static Tensor Reconstruction(const OpContext& context) {
    return context.workspace.saved.Carve(0, context.input_shape());
  }

  /// Makes the reconstruction from a sample of the hidden units.
  void Descend(const OpContext& context, int round, const Tensor& hidden) const {
    const Tensor sample = context.workspace.scratch.Carve(0, hidden.shape());
    const Tensor reconstruction = Reconstruction(context);
    Draw(gaussian_ ? Distribution::kNormal : Distribution::kBernoulli,
         {noise_.key + round, noise_.clock}, hidden, sample);
    Affine{context.input(kWeight), context.optional_input(visible_bias_), true}.Forward(
        sample, reconstruction);
    Unary(Sigmoid{}, reconstruction, reconstruction);
  }

  bool gaussian_;
  int rounds_;
  float weight_;
  Noise noise_;
  size_t bias_ = SIZE_MAX, visible_bias_ = SIZE_MAX;  // Their inputs, if they have any.
};

}  // namespace

void TallyContrastiveDivergence(const BoltzmannMachine& machine, float weight,
                                const Tensor& tally) {
  std::vector<Tensor> inputs = {machine.visible, machine.hidden, tally, machine.weight};
  for (const Tensor& bias : {machine.bias, machine.visible_bias}) {
    if (bias.defined()) inputs.push_back(bias);
  }
  const Noise noise =
      CurrentLayer("ContrastiveDivergence").NextStream("noise", machine.hidden.shape()).noise();
  Emit(MakeOp<ContrastiveDivergenceOp>(machine, weight, noise), inputs);
}

}  // namespace singa::ops
