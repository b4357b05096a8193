#include "ops/apply.h"
#include "ops/elementwise/copy.h"
#include "ops/kernels/elementwise.h"
#include "ops/kernels/indexing.h"
#include "ops/onnx/writer.h"
#include "ops/shapes.h"
#include "singa/ops/ops.h"

namespace singa {
namespace ops {
namespace {

/// Picks from its first input along an axis, by the indices in its second. Those are either one for
/// each element of the output, or one for each whole slice.
class GatherOp final : public Op {
 public:
  GatherOp(size_t axis, bool slices) : axis_(axis), slices_(slices) {}

  OpTraits traits() const override { return {.name = "Gather", .mixes_rows = axis_ == 0}; }
  bool PassesGradient(size_t input) const override { return input == 0; }

  OpMemory Prepare(const OpContext& /*context*/) override {
    return {.reads_inputs = InputBit(1), .reads_outputs = false};
  }
  void Forward(const OpContext& context) override {
    const Tensor indices = IndicesOf(context);
    Gather(context.input().Reshape(AroundAxis(context.input_shape(), axis_)), indices,
           context.output().Reshape(indices.shape()));
  }
  void Backward(const OpContext& context) override {
    const Tensor indices = IndicesOf(context);
    const Sink dx = context.input_grad();
    if (!dx.adds()) Fill(dx.tensor, 0);
    ScatterAdd(context.output_grad().Reshape(indices.shape()), indices,
               dx.tensor.Reshape(AroundAxis(context.input_shape(), axis_)));
  }
  onnx::Names Export(onnx::Writer& out) const override {
    return {out.Add(slices_ ? "Gather" : "GatherElements",
                    {out.Input(), out.Cast(out.Input(1), onnx::kInt64Type)},
                    {{"axis", static_cast<int64_t>(axis_)}})};
  }

 private:
  /// Returns them as [outer, picks, inner].
  Tensor IndicesOf(const OpContext& context) const {
    const Tensor& indices = context.input(1);
    if (!slices_) return indices.Reshape(AroundAxis(indices.shape(), axis_));
    return indices.Reshape({indices.size(), 1})
        .Broadcast(WithSize(AroundAxis(context.input_shape(), axis_), 1, indices.size()));
  }

  size_t axis_;
  bool slices_;
};

}  // namespace
}  // namespace ops

Tensor Gather(const Tensor& x, int axis, const Tensor& indices) {
  const size_t along = ops::AxisOf(x, axis);
  Require(indices.shape().rank() == x.shape().rank(),
          "cannot gather from {} by the indices {}: they must have as many axes", x.shape(),
          indices.shape());
  const Shape shape = ops::WithSize(x.shape(), along, indices.shape()[along]);
  return ops::Apply<ops::GatherOp>({x, ops::Expand(indices, shape)}, shape, along, false);
}

Tensor Take(const Tensor& x, int axis, const Tensor& indices) {
  const size_t along = ops::AxisOf(x, axis);
  Require(indices.defined(), "the tensor is undefined");
  Shape shape = ops::Leading(x.shape(), along);
  for (const int64_t size : indices.shape()) shape.push_back(size);
  for (size_t i = along + 1; i < x.shape().rank(); ++i) shape.push_back(x.shape()[i]);
  return ops::Apply<ops::GatherOp>({x, indices}, shape, along, true);
}

}  // namespace singa
