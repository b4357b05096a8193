#include "ops/norm/layer_norm.h"

#include "ops/apply.h"
#include "ops/kernels/affine.h"
#include "ops/kernels/layer_norm.h"
#include "ops/onnx/writer.h"
#include "ops/shapes.h"
#include "singa/ops/ops.h"

namespace singa {
namespace ops {
namespace {

/// Layer norm or RMS norm of each run of the last axis that is as long as the weight. Its inputs
/// are x, the weight and optionally a bias.
class LayerNormOp final : public Op {
 public:
  LayerNormOp(bool centred, float epsilon) : centred_(centred), epsilon_(epsilon) {}

  OpTraits traits() const override {
    return {
        .name = "LayerNorm", .mixed_dtype = {}, .per_position = true, .packs = true, .cheap = true};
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
    const Shape rows = RowsOf(context);
    KernelOf(context).Forward(context.input().Reshape(rows), context.output().Reshape(rows));
  }
  void Backward(const OpContext& context) override {
    const Shape rows = RowsOf(context);
    KernelOf(context).Backward(
        context.input().Reshape(rows), context.output_grad().Reshape(rows),
        {Reshaped(context.input_grad(), rows), context.input_grad(1), context.input_grad(2)},
        context.workspace.scratch.Carve(0, rows));
  }

  onnx::Names Export(onnx::Writer& out) const override {
    if (centred_) return {out.Add("LayerNormalization", out.Inputs(), {{"epsilon", epsilon_}})};
    const Shape& whole = out.InputShape();
    const int64_t size = out.InputShape(1)[0];
    const bool runs = size < LastSize(whole);
    const std::string x =
        runs ? out.Reshape(out.Input(), {whole[0], whole.Sample().elements() / size, size})
             : out.Input();
    const std::string mean =
        out.Add("ReduceMean", {out.Add("Mul", {x, x})}, {{"axes", onnx::Ints{-1}}});
    const std::string root = out.Add("Sqrt", {out.Add("Add", {mean, out.Real(epsilon_)})});
    const std::string y = out.Add("Mul", {out.Add("Div", {x, root}), out.Input(1)});
    return {runs ? out.Reshape(y, whole) : y};
  }

 private:
  static Shape RowsOf(const OpContext& context) {
    const int64_t size = context.input_shape(1)[0];
    return {context.input_shape().elements() / size, size};
  }
  static Shape MomentsOf(const OpContext& context) { return {RowsOf(context)[0], 2}; }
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

Tensor RmsNormOfHeads(const Tensor& x, const Tensor& weight, float epsilon) {
  return Apply<LayerNormOp>({x, weight}, x.shape(), false, epsilon);
}

}  // namespace ops

Tensor LayerNorm(const Tensor& x, const Tensor& weight, const Tensor& bias, float epsilon) {
  return ops::NormalizeRows(true, x, weight, bias, epsilon);
}

Tensor RmsNorm(const Tensor& x, const Tensor& weight, float epsilon) {
  return ops::NormalizeRows(false, x, weight, {}, epsilon);
}

}  // namespace singa
