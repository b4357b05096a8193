#include "ops/kernels/matmul.h"

#include "ops/apply.h"
#include "ops/elementwise/copy.h"
#include "ops/kernels/elementwise.h"
#include "ops/linear/linear.h"
#include "ops/onnx/writer.h"
#include "ops/shapes.h"
#include "singa/ops/ops.h"

namespace singa {
namespace ops {
namespace {

/// The products of two stacks of matrices that have the same leading axes.
class MatMulOp final : public Op {
 public:
  OpTraits traits() const override { return {.name = "MatMul"}; }
  double flops(const OpContext& context) const override {
    return 2 * static_cast<double>(context.output_shape().elements()) *
           static_cast<double>(LastSize(context.input_shape()));
  }

  OpMemory Prepare(const OpContext& context) override {
    return {.reads_inputs = InputBit(0, context.wants_grad(1)) | InputBit(1, context.wants_grad(0)),
            .reads_outputs = false};
  }
  void Forward(const OpContext& context) override {
    BatchedMatMul(AsStack(context.input(0)), AsStack(context.input(1)),
                  {AsStack(context.output())});
  }
  void Backward(const OpContext& context) override {
    const Tensor dy = AsStack(context.output_grad());
    if (const Sink da = context.input_grad(0))
      BatchedMatMul(dy, AsStack(context.input(1)).Transpose(), {AsStack(da.tensor), da.write});
    if (const Sink db = context.input_grad(1))
      BatchedMatMul(AsStack(context.input(0)).Transpose(), dy, {AsStack(db.tensor), db.write});
  }
  onnx::Names Export(onnx::Writer& out) const override { return {out.Add("MatMul", out.Inputs())}; }

 private:
  static Tensor AsStack(const Tensor& x) {
    const Shape& shape = x.shape();
    const size_t rows = shape.rank() - 2;
    return x.Reshape({Leading(shape, rows).elements(), 1, shape[rows], shape[rows + 1]});
  }
};

}  // namespace
}  // namespace ops

Tensor MatMul(const Tensor& a, const Tensor& b) {
  const size_t a_rank = a.shape().rank();
  const size_t b_rank = b.shape().rank();
  Require(a_rank >= 2 && b_rank >= 2 && a.shape()[a_rank - 1] == b.shape()[b_rank - 2],
          "cannot multiply {} by {}: the matrices must be [..., m, k] and [..., k, n]", a.shape(),
          b.shape());
  const int64_t m = a.shape()[a_rank - 2];
  const int64_t k = a.shape()[a_rank - 1];
  const int64_t n = b.shape()[b_rank - 1];
  const Shape stack = ops::BroadcastShapes(ops::Leading(a.shape(), a_rank - 2),
                                           ops::Leading(b.shape(), b_rank - 2));
  const auto stacked = [&](int64_t rows, int64_t columns) {
    return ops::Appended(ops::Appended(stack, rows), columns);
  };
  if (a.size() == 0 || b.size() == 0) return Full(stacked(m, n), 0, a.device());
  if (b_rank > 2) {
    return ops::Apply<ops::MatMulOp>({ops::Expand(a, stacked(m, k)), ops::Expand(b, stacked(k, n))},
                                     stacked(m, n));
  }
  // The transpose of a matrix needs no copy.
  return b.IsDense() ? ops::Linear(a, b, {}, {.transposed = true}) : Linear(a, b.Transpose());
}

}  // namespace singa
