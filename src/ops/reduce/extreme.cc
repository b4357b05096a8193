#include "ops/apply.h"
#include "ops/kernels/indexing.h"
#include "ops/onnx/writer.h"
#include "ops/shapes.h"
#include "singa/ops/ops.h"

namespace singa {
namespace ops {
namespace {

/// The position of the largest or the smallest element along an axis.
class ArgExtremeOp final : public NonDifferentiableOp {
 public:
  ArgExtremeOp(Extreme extreme, size_t axis) : extreme_(extreme), axis_(axis) {}

  OpTraits traits() const override { return {.name = "ArgExtreme", .mixes_rows = axis_ == 0}; }
  OpMemory Prepare(const OpContext& /*context*/) override { return {}; }
  void Forward(const OpContext& context) override {
    FindExtremes(extreme_, context.input().Reshape(AroundAxis(context.input_shape(), axis_)),
                 context.output().Reshape(AroundAxis(context.output_shape(), axis_)));
  }
  onnx::Names Export(onnx::Writer& out) const override {
    return {out.Cast(out.Add(extreme_ == Extreme::kLargest ? "ArgMax" : "ArgMin", {out.Input()},
                             {{"axis", static_cast<int64_t>(axis_)}}),
                     onnx::kFloatType)};
  }

 private:
  Extreme extreme_;
  size_t axis_;
};

Tensor PositionsOf(Extreme extreme, const Tensor& x, int axis) {
  const size_t along = AxisOf(x, axis);
  return Apply<ArgExtremeOp>({x}, WithSize(x.shape(), along, 1), extreme, along);
}

}  // namespace
}  // namespace ops

Tensor ArgMax(const Tensor& x, int axis) {
  return ops::PositionsOf(ops::Extreme::kLargest, x, axis);
}
Tensor ArgMin(const Tensor& x, int axis) {
  return ops::PositionsOf(ops::Extreme::kSmallest, x, axis);
}
Tensor Max(const Tensor& x, int axis) { return Gather(x, axis, ArgMax(x, axis)); }
Tensor Min(const Tensor& x, int axis) { return Gather(x, axis, ArgMin(x, axis)); }

// It takes an axis at a time, so that no index outgrows a float.
Tensor Max(const Tensor& x) {
  if (x.shape().rank() == 0) return Clone(x);
  return Max(Reshape(Max(x, -1), ops::Leading(x.shape(), x.shape().rank() - 1)));
}
Tensor Min(const Tensor& x) { return -Max(-x); }

}  // namespace singa
