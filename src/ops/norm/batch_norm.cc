#include <utility>

#include "ops/apply.h"
#include "ops/kernels/elementwise.h"
#include "ops/kernels/normalization.h"
#include "ops/layer_scope.h"
#include "ops/onnx/writer.h"
#include "singa/ops/ops.h"

namespace singa {
namespace ops {
namespace {

/// Its inputs are x, the weight, the bias, the running mean and the running variance. Fusion may
/// add a residual.
class BatchNormOp final : public Op {
 public:
  BatchNormOp(const BatchNormSpec& spec, bool frozen, bool synchronized)
      : spec_(spec), frozen_(frozen), synchronized_(synchronized) {}

  OpTraits traits() const override {
    return {.name = "BatchNorm",
            .layout = Layout::kChannelsLast,
            .mixed_dtype = {},
            .effect = frozen_ ? OpTraits::Effect::kNone : OpTraits::Effect::kVaries};
  }
  Format InputFormat(size_t input, Format /*offered*/, Format own) const override {
    return WithFloatWeights(input, own);
  }
  bool PassesGradient(size_t input) const override { return input < 3 || input == kResidual; }
  bool TryFuse(Epilogue epilogue) override {
    if (spec_.relu || epilogue == Epilogue::kTanhGelu) return false;
    if (epilogue == Epilogue::kRelu6) spec_.ceiling = 6;
    return !std::exchange(epilogue == Epilogue::kAdd ? spec_.residual : spec_.relu, true);
  }

  OpMemory EstimateMemory(const OpContext& /*context*/) override { return {}; }
  std::optional<size_t> summed_bytes() const override {
    return frozen_ || !synchronized_ ? 0 : 2 * sizeof(double) * spec_.input[1];
  }

  OpMemory Prepare(const OpContext& context) override {
    spec_.dtype = context.dtype();
    plan_ = context.PlanFor<BatchNormPlan>(spec_);
    return {.reads_inputs = InputBit(0) | InputBit(1) | InputBit(2),
            .reads_outputs = spec_.BackwardReadsOutput(),
            .output = OpMemory::Output::kInPlace,
            .grad_in_place = spec_.residual ? kResidual : 0,
            .scratch_bytes = AlignUp(plan_->scratch_bytes()) + spec_.input[1] * sizeof(float),
            .saved_bytes = plan_->saved_bytes()};
  }

  void Forward(const OpContext& context) override {
    BatchNormParams params{context.input(1), context.input(2), context.input(3), context.input(4)};
    if (UsesBatch(context) && context.repeating) {  // The batch must not count twice.
      params.running_mean = params.running_variance =
          context.workspace.scratch.Carve(AlignUp(plan_->scratch_bytes()), {spec_.input[1]});
    }
    plan_->Forward(UsesBatch(context), context.input(), context.optional_input(kResidual), params,
                   context.output(), context.workspace);
  }

  void Backward(const OpContext& context) override {
    plan_->Backward(UsesBatch(context), context.input(), context.output(), context.output_grad(),
                    context.input_grad(), context.input_grad(1), context.input_grad(2),
                    context.workspace);
    Copy(context.output_grad(), context.input_grad(kResidual));
  }

  onnx::Names Export(onnx::Writer& out) const override {
    return {out.Add("BatchNormalization", out.Inputs(),
                    {{"epsilon", spec_.epsilon}, {"momentum", 1 - spec_.momentum}})};
  }

 private:
  static constexpr size_t kResidual = 5;

  bool UsesBatch(const OpContext& context) const { return context.training && !frozen_; }

  BatchNormSpec spec_;
  bool frozen_, synchronized_;
  std::shared_ptr<BatchNormPlan> plan_;
};

}  // namespace
}  // namespace ops

Tensor BatchNorm(const Tensor& x, const Tensor& weight, const Tensor& bias,
                 const Tensor& running_mean, const Tensor& running_variance,
                 const BatchNormOptions& options) {
  const Shape& shape = x.shape();
  ops::RequireChannels(shape);
  for (const Tensor* each : {&weight, &bias, &running_mean, &running_variance}) {
    Require(each->shape() == Shape{shape[1]} && each->IsDense(),
            "batch norm of {} takes weights and statistics that are row-major [{}], not {}", shape,
            shape[1], each->shape());
  }
  const ops::LayerScope& layer = ops::CurrentLayer("BatchNorm");
  const ops::LayerScope::Statistics over = layer.StatisticsOver(shape[0]);
  Require(over.rows > 1 || shape.elements() > shape[1] || layer.frozen() || !layer.trains(),
          "the input {} has one value per channel, which has no variance; use a larger batch{}",
          shape, over.shared ? ", or cluster.sync_batch_norm, as this is one worker's share" : "");
  const ops::BatchNormSpec spec{.input = shape,
                                .epsilon = options.epsilon,
                                .momentum = options.momentum,
                                .reducer = over.reducer,
                                .group_samples = over.rows};
  return ops::Apply<ops::BatchNormOp>({x, weight, bias, running_mean, running_variance}, shape,
                                      spec, layer.frozen(), over.synchronized);
}

}  // namespace singa
