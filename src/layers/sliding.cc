// Layers that slide a window over images.

#include "ops/kernels/sliding.h"

#include <algorithm>
#include <utility>

#include "layers/layers.h"
#include "layers/windows.h"
#include "net/fusable.h"
#include "ops/kernels/elementwise.h"

namespace singa {
namespace {

using singa::AsImages;

Tensor AsImages(const Tensor& x) {
  return x.shape().rank() == 3 ? x.Reshape(AsImages(x.shape())) : x;
}

/// y = the cross-correlation of x with W [filters, channels / groups, height, width], plus b.
class ConvolutionLayer final : public Layer, public Fusable {
 public:
  void Setup(const LayerProto& proto, Sources /*srclayers*/) override {
    const ConvolutionProto& conf = proto.convolution_conf();
    RequireField(conf.has_num_filters(), "convolution_conf",
                 "it needs convolution_conf {{ num_filters: N }}");
    spec_ = {.input = AsImages(input_shape()),
             .filters = own_features(conf.num_filters()).size(),
             .groups = conf.groups() > 1 ? own_features(conf.groups()).size() : 1,
             .window = WindowOf(conf),
             .bias = conf.bias_term(),
             .dtype = dtype()};
    if (conf.has_workspace_byte_limit())
      spec_.workspace_limit = int64_t{conf.workspace_byte_limit()} << 20;
    DeclareOutput(spec_.OutputShape());
    const Shape filters = spec_.FilterShape();
    weight_ = DeclareParam({.role = "weight",
                            .shape = filters,
                            .fan_in = filters.Sample().elements(),
                            .fan_out = filters.elements() / filters[1],
                            .layout = Layout::kChannelsLast,
                            .feature_axis = 0});
    if (spec_.bias)
      bias_ = DeclareParam({.role = "bias", .shape = {spec_.filters}, .feature_axis = 0});
  }

  std::optional<Layout> layout() const override { return Layout::kChannelsLast; }
  std::optional<DType> mixed_dtype() const override { return DType::kBFloat16; }
  double flops() const override {
    return 2 * static_cast<double>(shape().elements()) *
           static_cast<double>(weight_->spec().fan_in);
  }

  /// With groups, each worker takes some of those, and needs only their channels.
  int partition_dimension() const override { return 1; }
  int64_t partition_units() const override {
    return spec_.groups > 1 ? spec_.groups : spec_.filters;
  }
  ConnectionType connection_type(size_t /*input*/) const override {
    return spec_.groups > 1 ? ConnectionType::kOneToOne : ConnectionType::kOneToAll;
  }

  bool Absorb(Tail tail) override {
    return tail == Tail::kRelu && !std::exchange(spec_.relu, true);
  }

  MemoryUse Prepare() override {
    if (!weight_->data().IsDense(Layout::kChannelsLast)) spec_.filter_layout = Layout::kRowMajor;
    spec_.input_grad = needs_input_grad();
    spec_.adds_input_grad = adds_input_grad();
    spec_.param_grads = needs_backward() && std::ranges::any_of(GetParams(), &Param::trainable);
    plan_ = ops::ConvolutionPlan::Make(*device(), spec_);
    return {.backward_inputs = spec_.param_grads ? 1U : 0U,
            .backward_outputs = spec_.relu,
            .obeys_sinks = true,
            .scratch_bytes = plan_->scratch_bytes(),
            .saved_bytes = plan_->saved_bytes()};
  }

  void ComputeFeature(bool /*training*/, Sources /*srclayers*/) override {
    plan_->Forward(AsImages(input()), weight_->data(), DataOf(bias_), output(), workspace());
  }

  void ComputeGradient(Sources /*srclayers*/) override {
    const Tensor& dy = output_grad();
    if (spec_.relu) ops::UnaryBackward(ops::Relu{}, output(), dy, {dy});
    if (spec_.param_grads) {
      plan_->BackwardParams(AsImages(input()), dy, param_grad(weight_), param_grad(bias_),
                            workspace());
    }
    if (spec_.input_grad) {
      plan_->BackwardInput(weight_->data(), dy, Reshaped(input_grad(), spec_.input), workspace());
    }
  }

 private:
  ops::ConvolutionSpec spec_;
  std::unique_ptr<ops::ConvolutionPlan> plan_;
  Param* weight_ = nullptr;
  Param* bias_ = nullptr;
};

/// y = the maximum or the average of each window, channel by channel.
class PoolingLayer final : public Layer {
 public:
  void Setup(const LayerProto& proto, Sources /*srclayers*/) override {
    using Method = ops::PoolingSpec::Method;
    const PoolingProto& conf = proto.pooling_conf();
    spec_ = {
        .input = AsImages(input_shape()), .window = WindowOf(conf), .round_up = conf.ceil_mode()};
    if (conf.pool() == PoolingProto::AVG) {
      spec_.method = conf.count_padding() ? Method::kAverage : Method::kAverageWithoutPadding;
    }
    if (conf.global()) spec_.window = {.y = {spec_.input[2]}, .x = {spec_.input[3]}};
    DeclareOutput(spec_.OutputShape());
  }

  std::optional<Layout> layout() const override { return Layout::kChannelsLast; }
  std::optional<DType> mixed_dtype() const override { return std::nullopt; }
  int partition_dimension() const override { return 1; }

  MemoryUse Prepare() override {
    spec_.backward = needs_backward();
    plan_ = ops::PoolingPlan::Make(*device(), spec_);
    return {.backward_inputs = 0,
            .backward_outputs = false,
            .obeys_sinks = true,
            .scratch_bytes = plan_->scratch_bytes(),
            .saved_bytes = plan_->saved_bytes()};
  }

  void ComputeFeature(bool /*training*/, Sources /*srclayers*/) override {
    plan_->Forward(AsImages(input()), output(), workspace());
  }

  void ComputeGradient(Sources /*srclayers*/) override {
    plan_->Backward(output_grad(), Reshaped(input_grad(), spec_.input), workspace());
  }

 private:
  ops::PoolingSpec spec_;
  std::unique_ptr<ops::PoolingPlan> plan_;
};

}  // namespace

void RegisterSlidingLayers() {
  RegisterBuiltin<ConvolutionLayer>(kConvolution);
  RegisterBuiltin<PoolingLayer>(kPooling);
}

}  // namespace singa
