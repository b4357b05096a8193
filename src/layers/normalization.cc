#include "ops/kernels/normalization.h"

#include <utility>

#include "layers/layers.h"
#include "net/fusable.h"
#include "net/node.h"
#include "ops/kernels/affine.h"
#include "ops/kernels/elementwise.h"
#include "ops/kernels/layer_norm.h"

namespace singa {
namespace {

/// Normalises each channel by the batch's statistics in training, and otherwise, or when frozen, by
/// the running ones. Fusion may give it a residual as a second input.
class BatchNormLayer final : public Layer, public Fusable {
 public:
  void Setup(const LayerProto& proto, Sources /*srclayers*/) override {
    const Shape& x = input_shape();
    ops::RequireChannels(x);
    frozen_ = proto.frozen();
    const NetSetup& options = node().context->options;
    const int64_t samples = options.share.synchronized ? RowsOverGroup(*this) : x[0];
    Require(
        samples > 1 || x.elements() > x[1] || frozen_ || options.phase != NetPhase::kTrain,
        "the input {} has one value per channel, which has no variance; use a larger batch{}", x,
        node().share().workers > 1 ? ", or cluster.sync_batch_norm, as this is one worker's share"
                                   : "");
    const BatchNormProto& conf = proto.batchnorm_conf();
    spec_ = {.input = x,
             .epsilon = conf.epsilon(),
             .momentum = conf.momentum(),
             .dtype = dtype(),
             .reducer = samples > x[0] ? options.reducer : nullptr,
             .group_samples = samples};
    const auto declare = [&](const char* role, float constant, bool statistic) {
      return DeclareParam({.role = role,
                           .shape = {x[1]},
                           .constant = constant,
                           .statistic = statistic,
                           .feature_axis = 0});
    };
    weight_ = declare("weight", 1, false);
    bias_ = declare("bias", 0, false);
    mean_ = declare("running_mean", 0, true);
    variance_ = declare("running_var", 1, true);
    DeclareOutput(x);
  }

  std::optional<Layout> layout() const override { return Layout::kChannelsLast; }
  std::optional<DType> mixed_dtype() const override { return std::nullopt; }
  int partition_dimension() const override { return 1; }

  bool Absorb(Tail tail) override {
    if (spec_.relu) return false;
    return !std::exchange(tail == Tail::kRelu ? spec_.relu : spec_.residual, true);
  }

  MemoryUse Prepare() override {
    plan_ = ops::BatchNormPlan::Make(*device(), spec_);
    return {.backward_inputs = 1,
            .backward_outputs = spec_.BackwardReadsOutput(),
            .output = MemoryUse::Output::kInPlace,
            .grad_in_place = spec_.residual ? 1 : 0,
            .obeys_sinks = true,
            .scratch_bytes = AlignUp(plan_->scratch_bytes()) + mean_->data().bytes(),
            .saved_bytes = plan_->saved_bytes()};
  }

  void ComputeFeature(bool training, Sources /*srclayers*/) override {
    batch_statistics_ = training && !frozen_;
    ops::BatchNormParams params{weight_->data(), bias_->data(), mean_->data(), variance_->data()};
    if (batch_statistics_ && node().repeating) {  // The batch must not count twice.
      params.running_mean = params.running_variance =
          workspace().scratch.Carve(AlignUp(plan_->scratch_bytes()), mean_->shape());
    }
    plan_->Forward(batch_statistics_, input(), spec_.residual ? input(1) : Tensor(), params,
                   output(), workspace());
  }

  void ComputeGradient(Sources /*srclayers*/) override {
    plan_->Backward(batch_statistics_, input(), output(), output_grad(), input_grad(),
                    param_grad(weight_), param_grad(bias_), workspace());
    if (spec_.residual) ops::Copy(output_grad(), input_grad(1));
  }

 private:
  ops::BatchNormSpec spec_;
  std::unique_ptr<ops::BatchNormPlan> plan_;
  Param* weight_ = nullptr;
  Param* bias_ = nullptr;
  Param* mean_ = nullptr;
  Param* variance_ = nullptr;
  bool frozen_ = false;
  bool batch_statistics_ = false;  // What the last forward pass used.
};

/// Layer norm or RMS norm, along the last axis.
class LayerNormLayer final : public Layer {
 public:
  void Setup(const LayerProto& proto, Sources /*srclayers*/) override {
    const Shape& x = input_shape();
    node().prepares_dry = true;
    Require(x.rank() > 1, "the input {} has no features to normalise", x);
    const Shape features{x[x.rank() - 1]};
    weight_ = DeclareParam({.role = "weight", .shape = features, .constant = 1});
    if (proto.type() == kLayerNorm && proto.norm_conf().bias_term())
      bias_ = DeclareParam({.role = "bias", .shape = features});
    DeclareOutput(x);
  }

  std::optional<DType> mixed_dtype() const override { return std::nullopt; }

  MemoryUse Prepare() override {
    return {.backward_outputs = false,
            .grad_in_place = 0,
            .obeys_sinks = true,
            .scratch_bytes = needs_backward() ? shape().elements() * sizeof(float) : 0,
            .saved_bytes = 2 * rows() * sizeof(float)};
  }

  void ComputeFeature(bool /*training*/, Sources /*srclayers*/) override {
    norm().Forward(ops::AsRows(input()), ops::AsRows(output()));
  }
  void ComputeGradient(Sources /*srclayers*/) override {
    const Tensor x = ops::AsRows(input());
    norm().Backward(x, ops::AsRows(output_grad()),
                    {ops::AsRows(input_grad()), param_grad(weight_), param_grad(bias_)},
                    workspace().scratch.Carve(0, x.shape()));
  }

 private:
  int64_t rows() const { return shape().elements() / weight_->shape()[0]; }
  ops::LayerNorm norm() const {
    return {ToProto().type() == kLayerNorm, ToProto().norm_conf().epsilon(), weight_->data(),
            DataOf(bias_), workspace().saved.Carve(0, {rows(), 2})};
  }

  Param* weight_ = nullptr;
  Param* bias_ = nullptr;
};

/// Local response normalisation across channels.
class LrnLayer final : public Layer {
 public:
  void Setup(const LayerProto& proto, Sources /*srclayers*/) override {
    const LRNProto& conf = proto.lrn_conf();
    ops::RequireChannels(input_shape());
    RequireField(conf.local_size() % 2 == 1, "lrn_conf.local_size",
                 "local_size is {}, and must be odd", conf.local_size());
    spec_ = {input_shape(), conf.local_size(), conf.alpha(), conf.beta(), conf.knorm()};
    DeclareOutput(input_shape());
  }

  std::optional<Layout> layout() const override { return Layout::kChannelsLast; }
  std::optional<DType> mixed_dtype() const override { return std::nullopt; }

  MemoryUse Prepare() override {
    plan_ = ops::LrnPlan::Make(*device(), spec_);
    return {.backward_outputs = false,
            .grad_in_place = 0,
            .obeys_sinks = true,
            .scratch_bytes = plan_->scratch_bytes(),
            .saved_bytes = plan_->saved_bytes()};
  }

  void ComputeFeature(bool /*training*/, Sources /*srclayers*/) override {
    plan_->Forward(input(), output(), workspace());
  }

  void ComputeGradient(Sources /*srclayers*/) override {
    plan_->Backward(input(), output_grad(), input_grad(), workspace());
  }

 private:
  ops::LrnSpec spec_;
  std::unique_ptr<ops::LrnPlan> plan_;
};

}  // namespace

void RegisterNormalizationLayers() {
  RegisterBuiltin<BatchNormLayer>(kBatchNorm);
  RegisterBuiltin<LrnLayer>(kLRN);
  for (const LayerType type : {kLayerNorm, kRMSNorm})
    RegisterBuiltin<LayerNormLayer>(type, {.per_position = true});
}

}  // namespace singa
