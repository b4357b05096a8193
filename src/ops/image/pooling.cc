#include <algorithm>

#include "ops/apply.h"
#include "ops/image/window.h"
#include "ops/kernels/sliding.h"
#include "ops/onnx/writer.h"
#include "singa/ops/ops.h"

namespace singa {
namespace ops {
namespace {

/// The maximum or the average of each window, channel by channel.
class PoolingOp final : public Op {
 public:
  explicit PoolingOp(const PoolingSpec& spec) : spec_(spec) {}

  OpTraits traits() const override {
    return {.name = "Pooling", .layout = Layout::kChannelsLast, .mixed_dtype = {}};
  }
  OpMemory EstimateMemory(const OpContext& /*context*/) override { return {}; }

  OpMemory Prepare(const OpContext& context) override {
    spec_.backward = context.backward;
    plan_ = context.PlanFor<PoolingPlan>(spec_);
    return {.reads_inputs = 0,
            .reads_outputs = false,
            .scratch_bytes = plan_->scratch_bytes(),
            .saved_bytes = plan_->saved_bytes()};
  }
  void Forward(const OpContext& context) override {
    plan_->Forward(context.input(), context.output(), context.workspace);
  }
  void Backward(const OpContext& context) override {
    plan_->Backward(context.output_grad(), context.input_grad(), context.workspace);
  }

  /// Runtimes disagree about ceil_mode's last window, so that gets padding of its own instead.
  onnx::Names Export(onnx::Writer& out) const override {
    const bool average = spec_.method != PoolingSpec::Method::kMax;
    const Shape& images = spec_.input;
    const Window& window = spec_.window;
    if (window == Window{.y = {images[2]}, .x = {images[3]}})
      return {out.Add(average ? "GlobalAveragePool" : "GlobalMaxPool", {out.Input()})};

    const Shape& result = out.OutputShape();
    const auto overhang = [&](const Sweep& sweep, size_t axis) {
      return std::max<int64_t>(
          0, (result[axis] - 1) * sweep.stride + sweep.kernel - images[axis] - 2 * sweep.pad);
    };
    const HeightAndWidth extra = {overhang(window.y, 2), overhang(window.x, 3)};
    onnx::Attributes attributes = AttributesOf(window, extra);
    if (!average) return {out.Add("MaxPool", {out.Input()}, attributes)};

    const bool counts =
        spec_.method == PoolingSpec::Method::kAverage && window.y.pad + window.x.pad > 0;
    attributes["count_include_pad"] = int64_t{counts ? 1 : 0};
    const std::string mean = out.Add("AveragePool", {out.Input()}, attributes);
    if (!counts || extra[0] + extra[1] == 0) return {mean};
    return {out.Add("Mul", {mean, out.Hold(GainsFor(result[2], result[3], extra))})};
  }

 private:
  /// The op's own padding counts in the divisor, but the extra padding of the last windows does
  /// not.
  onnx::Constant GainsFor(int64_t height, int64_t width, HeightAndWidth extra) const {
    const auto gain = [](const Sweep& sweep, int64_t cells) {
      return static_cast<float>(sweep.kernel) / static_cast<float>(sweep.kernel - cells);
    };
    onnx::Floats gains(height * width, 1);
    for (int64_t row = 0; row < height; ++row)
      gains[(row + 1) * width - 1] *= gain(spec_.window.x, extra[1]);
    for (int64_t column = 0; column < width; ++column)
      gains[(height - 1) * width + column] *= gain(spec_.window.y, extra[0]);
    return onnx::Constant::Of({height, width}, gains);
  }

  PoolingSpec spec_;
  std::shared_ptr<PoolingPlan> plan_;
};

Tensor Pool(PoolingSpec::Method method, const Tensor& x, const PoolingOptions& options) {
  Require(x.size() > 0, "cannot pool {}", x.shape());
  const PoolingSpec spec{.input = x.shape(),
                         .window = MakeWindow(options.kernel, options.stride, options.padding),
                         .method = method,
                         .round_up = options.ceil_mode};
  return Apply<PoolingOp>({x}, spec.OutputShape(), spec);
}

}  // namespace
}  // namespace ops

Tensor MaxPool(const Tensor& x, const PoolingOptions& options) {
  return ops::Pool(ops::PoolingSpec::Method::kMax, x, options);
}

Tensor AveragePool(const Tensor& x, const PoolingOptions& options) {
  using Method = ops::PoolingSpec::Method;
  return ops::Pool(options.count_padding ? Method::kAverage : Method::kAverageWithoutPadding, x,
                   options);
}

}  // namespace singa
