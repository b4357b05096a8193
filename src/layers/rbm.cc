// The two layers of a restricted Boltzmann machine, as PairRbms leaves them.

#include "layers/sequences.h"
#include "ops/kernels/affine.h"
#include "ops/kernels/sampling.h"

namespace singa {
namespace {

ParamSpec WeightOf(const LayerProto& proto, int64_t visible) {
  const int64_t hidden = proto.rbm_conf().hdim();
  return {.role = "weight", .shape = {hidden, visible}, .fan_in = visible, .fan_out = hidden};
}

/// Owns W [hidden, visible] and the visible bias, and puts out its source, flattened.
class VisibleLayer final : public Layer {
 public:
  void Setup(const LayerProto& proto, Sources /*srclayers*/) override {
    RequireField(proto.rbm_conf().has_hdim(), "rbm_conf",
                 "it needs a kRBMHid that reads it, and rbm_conf {{ hdim: N }}");
    DeclareOutput(Flattened(input_shape()));
    DeclareParam(WeightOf(proto, shape()[1]));
    if (proto.rbm_conf().bias_term()) DeclareParam({.role = "bias", .shape = {shape()[1]}});
  }
  MemoryUse Prepare() override { return {.output = MemoryUse::Output::kView}; }
  void ComputeFeature(bool /*training*/, Sources /*srclayers*/) override {
    ops::Copy(Flattened(input()), {output()});
  }
};

/// Puts out the hidden units' means, and reports the squared error of one reconstruction from a
/// sample of them. Its gradient is the estimate of contrastive divergence, and not that error's.
class HiddenLayer final : public Layer {
 public:
  void Setup(const LayerProto& proto, Sources /*srclayers*/) override {
    weight_ = DeclareParam(WeightOf(proto, input_shape()[1]));
    DeclareOutput({input_shape()[0], weight_->shape()[0]});
    if (proto.rbm_conf().bias_term()) bias_ = DeclareParam({.role = "bias", .shape = {shape()[1]}});
    if (WholeOf(*this).srclayers()[0]->GetParams().size() > 1)
      visible_bias_ = DeclareParam({.role = "visible_bias", .shape = {input_shape()[1]}});
    loss_ = DeclareMetric("loss");
    noise_ = NoiseOf(*this);
    zero_ = Full({}, 0, device());
  }
  bool PassesGradient(size_t /*input*/) const override { return false; }
  double flops() const override {
    return 4 * static_cast<double>(shape().elements() * input_shape()[1]);
  }

  MemoryUse Prepare() override {
    return {.obeys_sinks = true,
            .scratch_bytes = std::max(shape().elements(), input_shape().elements()) * sizeof(float),
            .saved_bytes = input_shape().elements() * sizeof(float)};
  }

  void ComputeFeature(bool /*training*/, Sources /*srclayers*/) override {
    Rise(input(), output());
    Descend(0, output());
    const Tensor error = workspace().scratch.Carve(0, input_shape());
    ops::Binary(ops::ScaledDifference{}, input(), reconstruction(), {error});
    ops::Binary(ops::Times{}, error, error, {tally(loss_).Slice(0, 0, 1)});
    ops::Fill(tally(loss_).Slice(0, 1, 2), static_cast<float>(shape()[0]));
  }

  void ComputeGradient(Sources /*srclayers*/) override {
    const Tensor hidden = workspace().scratch.Carve(0, shape());
    Rise(reconstruction(), hidden);
    for (int round = 1; round < ToProto().rbm_conf().cd_k(); ++round) {
      Descend(round, hidden);
      Rise(reconstruction(), hidden);
    }
    const ops::ScaledDifference scaled{loss_scale()};
    const ops::Affine affine{weight_->data()};
    ops::Affine::Gradients gradients{param_grad(weight_), param_grad(bias_)};
    ops::Binary(scaled, hidden, zero_, {hidden});
    affine.Backward(reconstruction(), hidden, gradients, {});
    gradients.weight.write = gradients.bias.write = Write::kAdd;
    ops::Binary(scaled, zero_, output(), {hidden});
    affine.Backward(input(), hidden, gradients, {});
    ops::Binary(scaled, reconstruction(), input(), param_grad(visible_bias_));
  }

 private:
  bool gaussian() const { return ToProto().rbm_conf().gaussian(); }
  Tensor reconstruction() const { return workspace().saved.Carve(0, input_shape()); }

  void Rise(const Tensor& visible, const Tensor& hidden) const {
    ops::Affine{weight_->data(), DataOf(bias_)}.Forward(visible, hidden);
    if (!gaussian()) ops::Unary(ops::Sigmoid{}, hidden, hidden);
  }

  /// Makes the reconstruction from a sample of the hidden units.
  void Descend(int round, const Tensor& hidden) const {
    const Tensor sample = workspace().scratch.Carve(0, shape());
    ops::Draw(gaussian() ? ops::Distribution::kNormal : ops::Distribution::kBernoulli,
              {noise_.key + round, noise_.clock}, hidden, sample);
    ops::Affine{weight_->data(), DataOf(visible_bias_), true}.Forward(sample, reconstruction());
    ops::Unary(ops::Sigmoid{}, reconstruction(), reconstruction());
  }

  Param* weight_ = nullptr;
  Param* bias_ = nullptr;
  Param* visible_bias_ = nullptr;
  size_t loss_ = 0;
  ops::Noise noise_;
  Tensor zero_;
};

}  // namespace

void RegisterRbmLayers() {
  RegisterBuiltin<VisibleLayer>(kRBMVis);
  RegisterBuiltin<HiddenLayer>(kRBMHid, {.role = LayerRole::kLoss});
}

}  // namespace singa
