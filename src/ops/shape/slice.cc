#include "ops/shape/slice.h"

#include <algorithm>

#include "ops/apply.h"
#include "ops/kernels/elementwise.h"
#include "ops/onnx/writer.h"
#include "ops/shape/parts.h"
#include "ops/shapes.h"
#include "singa/ops/ops.h"

namespace singa {
namespace ops {
namespace {

/// Its outputs are consecutive parts of its input along one axis, from `begin` on.
class SliceOp final : public Op {
 public:
  SliceOp(size_t axis, int64_t begin) : axis_(axis), begin_(begin) {}

  OpTraits traits() const override { return TraitsOfParts("Slice", axis_); }

  OpMemory Prepare(const OpContext& /*context*/) override {
    return {.reads_inputs = 0, .reads_outputs = false};
  }
  void Forward(const OpContext& context) override {
    int64_t at = begin_;
    for (const Operand& part : context.outputs) Copy(Next(context.input(), part, at), {part.data});
  }
  void Backward(const OpContext& context) override {
    const Sink dx = context.input_grad();
    if (!dx.adds() && !CoversInput(context)) Fill(dx.tensor, 0);
    int64_t at = begin_;
    for (const Operand& part : context.outputs)
      Copy(part.grad, {Next(dx.tensor, part, at), dx.write});
  }

  onnx::Names Export(onnx::Writer& out) const override {
    const auto axis = static_cast<int64_t>(axis_);
    onnx::Ints sizes;
    for (const Operand& part : out.op().outputs) sizes.push_back(part.shape[axis_]);
    const bool splits = CoversInput(out.op());
    const bool equal = std::ranges::count(sizes, sizes.front()) == std::ssize(sizes);
    if (!splits) {
      return {out.Add("Slice", {out.Input(), out.List({begin_}), out.List({begin_ + sizes.front()}),
                                out.List({axis})})};
    }
    onnx::Names inputs = {out.Input()};
    if (!equal) inputs.push_back(out.List(sizes));
    return out.AddWithOutputs(sizes.size(), "Split", inputs, {{"axis", axis}});
  }

 private:
  /// Returns the part of `whole` from `at` on, and moves `at` behind it.
  Tensor Next(const Tensor& whole, const Operand& part, int64_t& at) const {
    at += part.shape[axis_];
    return whole.Slice(axis_, at - part.shape[axis_], at);
  }

  bool CoversInput(const OpContext& context) const {
    int64_t covered = 0;
    for (const Operand& part : context.outputs) covered += part.shape[axis_];
    return covered == context.input_shape()[axis_];
  }

  size_t axis_;
  int64_t begin_;
};

}  // namespace

std::vector<Tensor> Split(const Tensor& x, size_t axis, std::span<const int64_t> sizes) {
  std::vector<Shape> shapes;
  shapes.reserve(sizes.size());
  for (const int64_t size : sizes) shapes.push_back(WithSize(x.shape(), axis, size));
  return Emit(MakeOp<SliceOp>(axis, 0), {&x, 1}, shapes);
}

}  // namespace ops

Tensor Slice(const Tensor& x, int axis, int64_t begin, int64_t end) {
  const size_t along = ops::AxisOf(x, axis);
  if (!TensorAccess::IsSymbolic(x)) return x.Slice(along, begin, end);
  Require(0 <= begin && begin <= end && end <= x.shape()[along],
          "cannot slice [{}, {}) from axis {} of {}", begin, end, along, x.shape());
  if (end - begin == x.shape()[along]) return x;
  return ops::Apply<ops::SliceOp>({x}, ops::WithSize(x.shape(), along, end - begin), along, begin);
}

}  // namespace singa
