#include "ops/kernels/layer_norm.h"

#include "ops/apply.h"
#include "ops/kernels/affine.h"
#include "ops/onnx/writer.h"
#include "ops/shapes.h"
#include "singa/ops/ops.h"

namespace singa {
namespace ops {
namespace {

/// Layer norm or RMS norm along the last axis. Its inputs are x, the weight and optionally a bias.
class LayerNormOp final : public Op {
 public:
  LayerNormOp(bool centred, float epsilon) : centred_(centred), epsilon_(epsilon) {}

  OpTraits traits() const override {
    return {.name = "LayerNorm", .mixed_dtype = {}, .per_position = true};
  }
  Format InputFormat(size_t input, Format /*offered*/, Format own) const override {
    return WithFloatWeights(input, own);
  }

  OpMemory Prepare(const OpContext& context) override {
    return {
        .reads_inputs = InputBit(0) | InputBit(1),
        .reads_outputs = false,
        .grad_in_place = 0,
        .scratch_bytes = context.backward ? context.input_shape().elements() * sizeof(float) : 0,
        .saved_bytes = MomentsOf(context).elements() * sizeof(float)};
  }
  void Forward(const OpContext& context) override {
    KernelOf(context).Forward(AsRows(context.input()), AsRows(context.output()));
  }
  void Backward(const OpContext& context) override {
    const Tensor x = AsRows(context.input());
    KernelOf(context).Backward(
        x, AsRows(context.output_grad()),
        {AsRows(context.input_grad()), context.input_grad(1), context.input_grad(2)},
        context.workspace.scratch.Carve(0, x.shape()));
  }

  onnx::Names Export(onnx::Writer& out) const override {
    if (centred_) return {out.Add("LayerNormalization", out.Inputs(), {{"epsilon", epsilon_}})};
    const std::string x = out.Input();
    const std::string mean =
        out.Add("ReduceMean", {out.Add("Mul", {x, x})}, {{"axes", onnx::Ints{-1}}});
    const std::string root = out.Add("Sqrt", {out.Add("Add", {mean, out.Real(epsilon_)})});
    return {out.Add("Mul", {out.Add("Div", {x, root}), out.Input(1)})};
  }

 private:
  static Shape MomentsOf(const OpContext& context) {
    return {context.input_shape().elements() / context.input_shape(1)[0], 2};
  }
  LayerNorm KernelOf(const OpContext& context) const {
    return {centred_, epsilon_, context.input(1), context.optional_input(2),
            context.workspace.saved.Carve(0, MomentsOf(context))};
  }

  bool centred_;
  float epsilon_;
};

Tensor NormalizeRows(bool centred, const Tensor& x, const Tensor& weight, const Tensor& bias,
                     float epsilon) {
  Require(x.shape().rank() > 1 && x.size() > 0, "the input {} has no features to normalise",
          x.shape());
  const Shape features{LastSize(x.shape())};
  Require(weight.shape() == features && (!bias.defined() || bias.shape() == features),
          "a norm of {} takes a weight and a bias that are {}, not {} and {}", x.shape(), features,
          weight.shape(), bias.shape());
  return Apply<LayerNormOp>({x, weight, bias}, x.shape(), centred, epsilon);
}

}  // namespace
}  // namespace ops

Tensor LayerNorm(const Tensor& x, const Tensor& weight, const Tensor& bias, float epsilon) {
  return ops::NormalizeRows(true, x, weight, bias, epsilon);
}

Tensor RmsNorm(const Tensor& x, const Tensor& weight, float epsilon) {
  return ops::NormalizeRows(false, x, weight, {}, epsilon);
}

}  // namespace singa
