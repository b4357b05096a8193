#include <algorithm>
#include <numeric>

#include "core/strides.h"
#include "ops/apply.h"
#include "ops/kernels/elementwise.h"
#include "ops/onnx/writer.h"
#include "ops/shapes.h"
#include "singa/ops/ops.h"

namespace singa {
namespace ops {
namespace {

/// For each axis of the result, the axis of the input that it is.
using Order = std::array<size_t, Shape::kMaxRank>;

template <typename Sizes>
Sizes Reordered(const Sizes& sizes, const Order& order, size_t rank) {
  Sizes result = sizes;
  for (size_t axis = 0; axis < rank; ++axis) result[axis] = sizes[order[axis]];
  return result;
}

Tensor PermutedView(const Tensor& x, const Order& order) {
  const size_t rank = x.shape().rank();
  return TensorAccess::View(x, Reordered(x.shape(), order, rank),
                            Reordered(x.strides(), order, rank), 0);
}

/// Moving the channels of images to the last axis, or back, only renames the axes of the same
/// bytes.
class PermuteOp final : public Op {
 public:
  PermuteOp(const Order& order, size_t rank) : order_(order), rank_(rank) {}

  OpTraits traits() const override {
    const bool to_images = rank_ == 4 && order_[0] == 0 && order_[1] == 3 && order_[2] == 1;
    return {.name = "Permute",
            .layout = to_images ? Layout::kChannelsLast : Layout::kRowMajor,
            .mixed_dtype = {},
            .mixes_rows = order_[0] != 0};
  }
  Format InputFormat(size_t /*input*/, Format offered, Format own) const override {
    return {offered.layout, own.dtype};
  }

  OpMemory Prepare(const OpContext& context) override {
    const Operand& x = context.inputs[0];
    const Operand& y = context.outputs[0];
    OpMemory memory{.reads_inputs = 0, .reads_outputs = false};
    if (SameStrides(y.shape, Reordered(DenseStrides(x.shape, x.format.layout), order_, rank_),
                    DenseStrides(y.shape, y.format.layout))) {
      memory.output = OpMemory::Output::kView;
      memory.grad_in_place = 0;
    }
    return memory;
  }
  void Forward(const OpContext& context) override {
    Copy(PermutedView(context.input(), order_), {context.output()});
  }
  void Backward(const OpContext& context) override {
    const Sink dx = context.input_grad();
    Copy(context.output_grad(), {PermutedView(dx.tensor, order_), dx.write});
  }
  onnx::Names Export(onnx::Writer& out) const override {
    return {out.Transpose(out.Input(), {order_.begin(), order_.begin() + rank_})};
  }

 private:
  Order order_;
  size_t rank_;
};

Tensor PermuteAxes(const Tensor& x, const Order& order) {
  if (!TensorAccess::IsSymbolic(x)) return PermutedView(x, order);
  const size_t rank = x.shape().rank();
  if (std::is_sorted(order.begin(), order.begin() + rank)) return x;
  return Apply<PermuteOp>({x}, Reordered(x.shape(), order, rank), order, rank);
}

}  // namespace
}  // namespace ops

Tensor Permute(const Tensor& x, const Shape& order) {
  ops::Order axes{};
  unsigned seen = 0;
  for (size_t i = 0; i < order.rank(); ++i) {
    axes[i] = ops::AxisOf(x, static_cast<int>(order[i]));
    seen |= 1U << axes[i];
  }
  Require(order.rank() == x.shape().rank() && seen + 1 == 1U << order.rank(),
          "cannot permute {} by {}: each axis must come once", x.shape(), order);
  return ops::PermuteAxes(x, axes);
}

Tensor Transpose(const Tensor& x, int a, int b) {
  ops::Order order{};
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[ops::AxisOf(x, a)], order[ops::AxisOf(x, b)]);
  return ops::PermuteAxes(x, order);
}

}  // namespace singa
