#include <cmath>

#include "ops/apply.h"
#include "ops/kernels/normalization.h"
#include "ops/onnx/writer.h"
#include "singa/ops/ops.h"

namespace singa {
namespace ops {
namespace {

/// Local response normalisation across channels.
class LrnOp final : public Op {
 public:
  explicit LrnOp(const LrnSpec& spec) : spec_(spec) {}

  OpTraits traits() const override {
    return {.name = "LocalResponseNorm", .layout = Layout::kChannelsLast, .mixed_dtype = {}};
  }
  OpMemory EstimateMemory(const OpContext& /*context*/) override { return {}; }

  OpMemory Prepare(const OpContext& context) override {
    plan_ = context.PlanFor<LrnPlan>(spec_);
    return {.reads_outputs = false,
            .grad_in_place = 0,
            .scratch_bytes = plan_->scratch_bytes(),
            .saved_bytes = plan_->saved_bytes()};
  }
  void Forward(const OpContext& context) override {
    plan_->Forward(context.input(), context.output(), context.workspace);
  }
  void Backward(const OpContext& context) override {
    plan_->Backward(context.input(), context.output_grad(), context.input_grad(),
                    context.workspace);
  }

  /// ONNX Runtime takes only images, and neither alpha nor beta as 0.
  onnx::Names Export(onnx::Writer& out) const override {
    if (spec_.alpha == 0 || spec_.beta == 0)
      return {out.Add("Mul", {out.Input(), out.Real(std::pow(spec_.k, -spec_.beta))})};
    const Shape& shape = spec_.input;
    const bool flat = shape.rank() == 2;
    const std::string y = out.Add(
        "LRN", {flat ? out.Reshape(out.Input(), {shape[0], shape[1], 1, 1}) : out.Input()},
        {{"size", spec_.size}, {"alpha", spec_.alpha}, {"beta", spec_.beta}, {"bias", spec_.k}});
    return {flat ? out.Add("Flatten", {y}) : y};
  }

 private:
  LrnSpec spec_;
  std::shared_ptr<LrnPlan> plan_;
};

}  // namespace
}  // namespace ops

Tensor LocalResponseNorm(const Tensor& x, int64_t size, float alpha, float beta, float k) {
  ops::RequireChannels(x.shape());
  Require(size > 0 && size % 2 == 1, "the size is {}, and must be odd", size);
  return ops::Apply<ops::LrnOp>({x}, x.shape(), ops::LrnSpec{x.shape(), size, alpha, beta, k});
}

}  // namespace singa
