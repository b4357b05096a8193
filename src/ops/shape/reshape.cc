#include <algorithm>

#include "ops/apply.h"
#include "ops/kernels/elementwise.h"
#include "ops/onnx/writer.h"
#include "ops/shapes.h"
#include "singa/ops/ops.h"

namespace singa {
namespace ops {
namespace {

/// Where the planner has made its two tensors one, it copies nothing.
class ReshapeOp final : public Op {
 public:
  OpTraits traits() const override { return {.name = "Reshape", .mixed_dtype = {}}; }

  OpMemory Prepare(const OpContext& /*context*/) override {
    return {.reads_inputs = 0,
            .reads_outputs = false,
            .output = OpMemory::Output::kView,
            .grad_in_place = 0};
  }
  void Forward(const OpContext& context) override {
    Copy(context.input().Reshape(context.output_shape()), {context.output()});
  }
  void Backward(const OpContext& context) override {
    Copy(context.output_grad().Reshape(context.input_shape()), context.input_grad());
  }

  onnx::Names Export(onnx::Writer& out) const override {
    const Shape& from = out.InputShape();
    const Shape& to = out.OutputShape();
    if (from.rank() > 0 && to.rank() == 2 && from[0] == to[0]) return {out.FlatInput()};
    return {out.Reshape(out.Input(), to)};
  }
};

}  // namespace
}  // namespace ops

Tensor Reshape(const Tensor& x, Shape shape) {
  if (std::ranges::count(shape, -1) == 1) {
    const size_t open = std::ranges::find(shape, -1) - shape.begin();
    const int64_t known = ops::WithSize(shape, open, 1).elements();
    Require(known > 0 && x.size() % known == 0, "cannot reshape {} to {}", x.shape(), shape);
    shape[open] = x.size() / known;
  }
  if (!TensorAccess::IsSymbolic(x)) return (x.IsDense() ? x : Clone(x)).Reshape(shape);
  Require(shape.elements() == x.size(), "cannot reshape {} to {}: {} elements are not {}",
          x.shape(), shape, x.size(), shape.elements());
  return shape == x.shape() ? x : ops::Apply<ops::ReshapeOp>({x}, shape);
}

}  // namespace singa
