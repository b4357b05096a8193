#include "ops/elementwise/copy.h"

#include "ops/apply.h"
#include "ops/elementwise/traits.h"
#include "ops/kernels/elementwise.h"
#include "ops/onnx/writer.h"
#include "singa/ops/ops.h"

namespace singa {
namespace ops {
namespace {

class CopyOp final : public Op {
 public:
  explicit CopyOp(bool passes_gradient = true) : passes_gradient_(passes_gradient) {}

  OpTraits traits() const override { return ElementwiseTraits("Copy"); }
  bool PassesGradient(size_t /*input*/) const override { return passes_gradient_; }

  OpMemory Prepare(const OpContext& context) override {
    const Operand& x = context.inputs[0];
    const Operand& y = context.outputs[0];
    if (x.shape != y.shape || x.format != y.format)
      return {.reads_inputs = 0, .reads_outputs = false};
    return {.reads_inputs = 0,
            .reads_outputs = false,
            .output = OpMemory::Output::kView,
            .grad_in_place = 0};
  }
  void Forward(const OpContext& context) override {
    Copy(context.input(), {context.output(), context.outputs[0].write});
  }
  void Backward(const OpContext& context) override {
    Copy(context.output_grad(), context.input_grad());
  }

  onnx::Names Export(onnx::Writer& out) const override {
    const Shape& from = out.InputShape();
    const Shape& to = out.OutputShape();
    if (from == to) return {out.Input()};
    // An axis that keeps its length is written as 1, so that the batch stays free.
    onnx::Ints sizes(to.begin(), to.end());
    for (size_t i = 1; i <= from.rank(); ++i) {
      if (from[from.rank() - i] == to[to.rank() - i]) sizes[to.rank() - i] = 1;
    }
    return {out.Add("Expand", {out.Input(), out.List(sizes)})};
  }

 private:
  bool passes_gradient_;
};

}  // namespace

std::shared_ptr<Op> MakeCopyOp() { return MakeOp<CopyOp>(); }

Tensor Expand(const Tensor& x, const Shape& shape) {
  Require(BroadcastShapes(x.shape(), shape) == shape, "cannot broadcast {} to {}", x.shape(),
          shape);
  if (!TensorAccess::IsSymbolic(x)) return x.Broadcast(shape);
  return x.shape() == shape ? x : Apply<CopyOp>({x}, shape);
}

}  // namespace ops

Tensor Full(const Shape& shape, float value, const std::shared_ptr<Device>& device) {
  Tensor result = ops::NewResult(shape, device);
  ops::RunKernels([&result, value] { ops::Fill(result, value); });
  return result;
}

Tensor Clone(const Tensor& x) { return ops::Apply<ops::CopyOp>({x}, x.shape()); }
Tensor Detach(const Tensor& x) { return ops::Apply<ops::CopyOp>({x}, x.shape(), false); }

void Store(const Tensor& x, const Sink& sink) {
  if (sink) ops::ApplyInto(ops::MakeCopyOp(), x, sink);
}

}  // namespace singa
