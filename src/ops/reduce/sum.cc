#include "ops/apply.h"
#include "ops/kernels/elementwise.h"
#include "ops/onnx/writer.h"
#include "ops/shapes.h"
#include "singa/ops/ops.h"

namespace singa {
namespace ops {
namespace {

/// The sum along one axis, or along all. It is in float32 whatever the input is.
class SumOp final : public Op {
 public:
  explicit SumOp(std::optional<size_t> axis) : axis_(axis) {}

  OpTraits traits() const override {
    return {.name = "Sum", .layout = {}, .strided = true, .mixes_rows = axis_.value_or(0) == 0};
  }
  Format InputFormat(size_t /*input*/, Format offered, Format /*own*/) const override {
    return offered;
  }

  OpMemory Prepare(const OpContext& /*context*/) override {
    return {.reads_inputs = 0, .reads_outputs = false};
  }
  void Forward(const OpContext& context) override { Copy(context.input(), {context.output()}); }
  void Backward(const OpContext& context) override {
    Copy(context.output_grad(), context.input_grad());
  }

  onnx::Names Export(onnx::Writer& out) const override {
    if (!axis_) return {out.Add("ReduceSum", {out.Input()}, {{"keepdims", int64_t{0}}})};
    return {out.Add("ReduceSum", {out.Input(), out.List({static_cast<int64_t>(*axis_)})})};
  }

 private:
  std::optional<size_t> axis_;
};

}  // namespace
}  // namespace ops

Tensor Sum(const Tensor& x) { return ops::Apply<ops::SumOp>({x}, {}, std::nullopt); }
Tensor Sum(const Tensor& x, int axis) {
  const size_t along = ops::AxisOf(x, axis);
  return ops::Apply<ops::SumOp>({x}, ops::WithSize(x.shape(), along, 1), along);
}

Tensor Mean(const Tensor& x) { return Sum(x) / static_cast<double>(x.size()); }
Tensor Mean(const Tensor& x, int axis) {
  return Sum(x, axis) / static_cast<double>(x.shape()[ops::AxisOf(x, axis)]);
}

}  // namespace singa
