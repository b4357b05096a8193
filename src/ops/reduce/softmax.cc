#include "ops/reduce/softmax.h"

#include "ops/apply.h"
#include "ops/kernels/softmax.h"
#include "ops/onnx/writer.h"
#include "ops/shapes.h"
#include "singa/ops/ops.h"

namespace singa {
namespace ops {
namespace {

/// The softmax along the last axis of its output.
class SoftmaxOp final : public Op {
 public:
  explicit SoftmaxOp(bool takes_bfloat16) : takes_bfloat16_(takes_bfloat16) {}

  OpTraits traits() const override { return {.name = "Softmax"}; }
  Format InputFormat(size_t /*input*/, Format offered, Format own) const override {
    return {own.layout, takes_bfloat16_ ? offered.dtype : own.dtype};
  }

  OpMemory Prepare(const OpContext& /*context*/) override {
    return {.reads_inputs = 0, .output = OpMemory::Output::kInPlace, .grad_in_place = 0};
  }
  void Forward(const OpContext& context) override {
    const Shape rows = RowsOf(context);
    Softmax(context.input().Reshape(rows), context.output().Reshape(rows));
  }
  void Backward(const OpContext& context) override {
    const Shape rows = RowsOf(context);
    SoftmaxBackward(context.output().Reshape(rows), context.output_grad().Reshape(rows),
                    Reshaped(context.input_grad(), rows));
  }
  onnx::Names Export(onnx::Writer& out) const override {
    const Shape& shape = out.OutputShape();
    return {out.Add("Softmax",
                    {out.InputShape() == shape ? out.Input() : out.Reshape(out.Input(), shape)})};
  }

 private:
  static Shape RowsOf(const OpContext& context) {
    const Shape& shape = context.output_shape();
    return {Leading(shape, shape.rank() - 1).elements(), LastSize(shape)};
  }

  bool takes_bfloat16_;
};

}  // namespace

Tensor Probabilities(const Tensor& scores, const Shape& shape) {
  return Apply<SoftmaxOp>({scores}, shape, true);
}

}  // namespace ops

Tensor Softmax(const Tensor& x, int axis) {
  if (ops::AxisOf(x, axis) + 1 == x.shape().rank())
    return ops::Apply<ops::SoftmaxOp>({x}, x.shape(), false);
  const Tensor y = Transpose(Softmax(Transpose(x, axis, -1)), axis, -1);
  return y.IsDense() ? y : Clone(y);
}

Tensor LogSoftmax(const Tensor& x, int axis) {
  const Tensor shifted = x - Detach(Max(x, axis));
  return shifted - Log(Sum(Exp(shifted), axis));
}

}  // namespace singa
