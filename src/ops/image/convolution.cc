#include <algorithm>
#include <utility>

#include "ops/apply.h"
#include "ops/image/window.h"
#include "ops/kernels/elementwise.h"
#include "ops/kernels/sliding.h"
#include "ops/onnx/writer.h"
#include "singa/ops/ops.h"

namespace singa {
namespace ops {
namespace {

/// The cross-correlation of x with W [filters, channels / groups, height, width], plus an optional
/// bias.
class ConvolutionOp final : public Op {
 public:
  explicit ConvolutionOp(const ConvolutionSpec& spec) : spec_(spec) {}

  OpTraits traits() const override {
    return {
        .name = "Convolution", .layout = Layout::kChannelsLast, .mixed_dtype = DType::kBFloat16};
  }
  Format InputFormat(size_t input, Format offered, Format own) const override {
    return input == 0 ? own : Format{offered.layout};
  }
  bool TryFuse(Epilogue epilogue) override {
    return epilogue == Epilogue::kRelu && !std::exchange(spec_.relu, true);
  }
  double flops(const OpContext& context) const override {
    return 2 * static_cast<double>(context.output_shape().elements()) *
           static_cast<double>(context.input_shape(1).Sample().elements());
  }

  OpMemory EstimateMemory(const OpContext& /*context*/) override { return {}; }
  /// A back end's plan may copy its filters into another order, sum their gradients apart, and
  /// unfold a band of its input.
  double EstimatePlanBytes(double images, double filters) const override {
    constexpr double kLargestBand = 10 << 20;
    const auto cells = static_cast<double>(spec_.window.y.kernel * spec_.window.x.kernel);
    return 4 * filters + std::min(kLargestBand, cells * images);
  }
  std::string kernels() const override { return plan_->kernels(); }

  OpMemory Prepare(const OpContext& context) override {
    if (LayoutMatters(context.input_shape(1)))
      spec_.filter_layout = context.inputs[1].format.layout;
    spec_.dtype = context.dtype();
    spec_.input_grad = context.wants_grad(0);
    spec_.adds_input_grad = context.inputs[0].write == Write::kAdd;
    spec_.param_grads = context.wants_grad(1) || context.wants_grad(2);
    plan_ = context.PlanFor<ConvolutionPlan>(spec_);
    return {.reads_inputs = InputBit(0, spec_.param_grads) | InputBit(1, spec_.input_grad),
            .reads_outputs = spec_.relu,
            .scratch_bytes = plan_->scratch_bytes(),
            .saved_bytes = plan_->saved_bytes()};
  }

  void Forward(const OpContext& context) override {
    plan_->Forward(context.input(), context.input(1), context.optional_input(2), context.output(),
                   context.workspace);
  }

  void Backward(const OpContext& context) override {
    const Tensor& dy = context.output_grad();
    if (spec_.relu) UnaryBackward(Relu{}, context.output(), dy, {dy});
    if (spec_.param_grads) {
      plan_->BackwardParams(context.input(), dy, context.input_grad(1), context.input_grad(2),
                            context.workspace);
    }
    if (spec_.input_grad)
      plan_->BackwardInput(context.input(1), dy, context.input_grad(), context.workspace);
  }

  onnx::Names Export(onnx::Writer& out) const override {
    onnx::Attributes attributes = AttributesOf(spec_.window);
    attributes["group"] = spec_.groups;
    attributes["dilations"] = onnx::Ints{spec_.window.y.dilation, spec_.window.x.dilation};
    return {out.Add("Conv", out.Inputs(), attributes)};
  }

 private:
  ConvolutionSpec spec_;
  std::shared_ptr<ConvolutionPlan> plan_;
};

}  // namespace
}  // namespace ops

Tensor Convolution(const Tensor& x, const Tensor& weight, const Tensor& bias,
                   const ConvolutionOptions& options) {
  const Shape& filters = weight.shape();
  Require(filters.rank() == 4 && filters[0] > 0 && options.groups > 0,
          "a convolution in {} groups takes a weight [filters, channels / groups, height, width], "
          "not {}",
          options.groups, filters);
  const ops::ConvolutionSpec spec{
      .input = x.shape(),
      .filters = filters[0],
      .groups = options.groups,
      .window = ops::MakeWindow({filters[2], filters[3]}, options.stride, options.padding,
                                options.dilation),
      .bias = bias.defined(),
      .workspace_limit = options.workspace_limit};
  const Shape result = spec.OutputShape();
  Require(x.size() > 0 && filters == spec.FilterShape(),
          "the weight of a convolution of {} must be {}, not {}", x.shape(), spec.FilterShape(),
          filters);
  Require(!bias.defined() || bias.shape() == Shape{filters[0]},
          "the bias of the weight {} must be [{}], not {}", filters, filters[0], bias.shape());
  return ops::Apply<ops::ConvolutionOp>({x, weight, bias}, result, spec);
}

}  // namespace singa
