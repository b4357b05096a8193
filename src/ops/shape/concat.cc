#include "ops/apply.h"
#include "ops/kernels/elementwise.h"
#include "ops/onnx/writer.h"
#include "ops/shape/parts.h"
#include "ops/shapes.h"
#include "singa/ops/ops.h"

namespace singa {
namespace ops {
namespace {

class ConcatOp final : public Op {
 public:
  explicit ConcatOp(size_t axis) : axis_(axis) {}

  OpTraits traits() const override { return TraitsOfParts("Concat", axis_); }

  OpMemory Prepare(const OpContext& /*context*/) override {
    return {.reads_inputs = 0, .reads_outputs = false};
  }
  void Forward(const OpContext& context) override {
    ForEachPart(context, context.output(),
                [&](size_t i, const Tensor& part) { Copy(context.input(i), {part}); });
  }
  void Backward(const OpContext& context) override {
    ForEachPart(context, context.output_grad(),
                [&](size_t i, const Tensor& part) { Copy(part, context.input_grad(i)); });
  }
  onnx::Names Export(onnx::Writer& out) const override {
    return {out.Add("Concat", out.Inputs(), {{"axis", static_cast<int64_t>(axis_)}})};
  }

 private:
  /// Calls `visit(input, its part of whole)`.
  template <typename Visit>
  void ForEachPart(const OpContext& context, const Tensor& whole, const Visit& visit) const {
    int64_t end = 0;
    for (size_t i = 0; i < context.inputs.size(); ++i) {
      const int64_t begin = std::exchange(end, end + context.input_shape(i)[axis_]);
      visit(i, whole.Slice(axis_, begin, end));
    }
  }

  size_t axis_;
};

}  // namespace
}  // namespace ops

Tensor Concat(const std::vector<Tensor>& parts, int axis) {
  Require(!parts.empty(), "there is nothing to concatenate");
  const size_t along = ops::AxisOf(parts.front(), axis);
  const Shape others = ops::WithSize(parts.front().shape(), along, 0);
  int64_t length = 0;
  for (const Tensor& part : parts) {
    Require(part.shape().rank() == others.rank() && ops::WithSize(part.shape(), along, 0) == others,
            "cannot concatenate {} and {} along axis {}: their other axes must be equal",
            parts.front().shape(), part.shape(), axis);
    length += part.shape()[along];
  }
  return ops::Apply(ops::MakeOp<ops::ConcatOp>(along), parts, ops::WithSize(others, along, length));
}

}  // namespace singa
