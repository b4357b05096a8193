#include "ops/apply.h"
#include "ops/kernels/elementwise.h"
#include "ops/onnx/writer.h"
#include "singa/ops/ops.h"

namespace singa {
namespace ops {
namespace {

class PadOp final : public Op {
 public:
  PadOp(const Shape& before, const Shape& after, float value)
      : before_(before), after_(after), value_(value) {}

  OpTraits traits() const override {
    return {.name = "Pad",
            .layout = {},
            .mixed_dtype = {},
            .strided = true,
            .mixes_rows = before_[0] + after_[0] > 0};
  }

  OpMemory Prepare(const OpContext& /*context*/) override {
    return {.reads_inputs = 0, .reads_outputs = false};
  }
  void Forward(const OpContext& context) override {
    Tensor inner = context.output();
    for (size_t axis = 0; axis < before_.rank(); ++axis) {
      const int64_t size = inner.shape()[axis];
      if (before_[axis] > 0) Fill(inner.Slice(axis, 0, before_[axis]), value_);
      if (after_[axis] > 0) Fill(inner.Slice(axis, size - after_[axis], size), value_);
      inner = WithoutMargins(inner, axis);
    }
    Copy(context.input(), {inner});
  }
  void Backward(const OpContext& context) override {
    Tensor inner = context.output_grad();
    for (size_t axis = 0; axis < before_.rank(); ++axis) inner = WithoutMargins(inner, axis);
    Copy(inner, context.input_grad());
  }

  onnx::Names Export(onnx::Writer& out) const override {
    onnx::Ints pads(before_.begin(), before_.end());
    pads.insert(pads.end(), after_.begin(), after_.end());
    return {out.Add("Pad", {out.Input(), out.List(pads), out.Real(value_)})};
  }

 private:
  Tensor WithoutMargins(const Tensor& y, size_t axis) const {
    return y.Slice(axis, before_[axis], y.shape()[axis] - after_[axis]);
  }

  Shape before_, after_;
  float value_;
};

}  // namespace
}  // namespace ops

Tensor Pad(const Tensor& x, const Shape& before, const Shape& after, float value) {
  Shape shape = x.shape();
  Require(shape.rank() > 0 && before.rank() == shape.rank() && after.rank() == shape.rank(),
          "cannot pad {} by {} and {}: they need a size for each axis", shape, before, after);
  for (size_t axis = 0; axis < shape.rank(); ++axis)
    shape[axis] += Shape{before[axis]}.elements() + Shape{after[axis]}.elements();
  return ops::Apply<ops::PadOp>({x}, shape, before, after, value);
}

}  // namespace singa
