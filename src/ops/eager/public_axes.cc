// The public operations that work along axes, or rearrange them.

#include <algorithm>
#include <functional>
#include <numeric>

#include "core/check.h"
#include "core/tensor_access.h"
#include "ops/eager/dispatch.h"
#include "ops/kernels/elementwise.h"
#include "ops/kernels/matmul.h"
#include "singa/ops/ops.h"

namespace singa {
namespace {

size_t AxisOf(const Tensor& x, int axis) {
  const auto rank = static_cast<int>(x.shape().rank());
  Require(x.defined(), "the tensor is undefined");
  Require(axis >= -rank && axis < rank, "there is no axis {} of {}", axis, x.shape());
  return axis < 0 ? axis + rank : axis;
}

Shape WithSize(Shape shape, size_t axis, int64_t size) {
  shape[axis] = size;
  return shape;
}

Shape Leading(const Shape& shape, size_t axes) { return Shape(std::span(shape.begin(), axes)); }

/// As row-major float32.
Tensor Plain(const Tensor& x) { return x.IsDense() && x.dtype() == DType::kFloat32 ? x : Clone(x); }

/// As [outer, the axis, inner].
Tensor Lanes(const Tensor& x, size_t axis) {
  const Shape& shape = x.shape();
  const Shape inner(std::span(shape.begin() + axis + 1, shape.end()));
  return Plain(x).Reshape({Leading(shape, axis).elements(), shape[axis], inner.elements()});
}

Tensor PositionsOf(ops::Extreme extreme, const Tensor& x, int axis) {
  const size_t along = AxisOf(x, axis);
  const Tensor lanes = Lanes(x, along);
  return ops::Compute(extreme, WithSize(lanes.shape(), 1, 1), lanes)
      .Reshape(WithSize(x.shape(), along, 1));
}

/// The `index`-th matrix of a stack, in row-major order.
Tensor MatrixOf(const Tensor& stack, int64_t index) {
  const Shape& shape = stack.shape();
  const Strides& strides = stack.strides();
  const size_t rows = shape.rank() - 2;
  int64_t offset = 0;
  for (size_t axis = rows; axis-- > 0; index /= shape[axis]) {
    offset += index % shape[axis] * strides[axis];
  }
  return TensorAccess::View(stack, {shape[rows], shape[rows + 1]},
                            {strides[rows], strides[rows + 1]}, offset);
}

/// With each matrix contiguous along one axis, and none of its elements repeated.
Tensor Factor(const Tensor& x) {
  if (x.size() == 0 || x.dtype() != DType::kFloat32) return Plain(x);
  const Tensor first = MatrixOf(x, 0);
  return first.IsDense() || first.Transpose().IsDense() ? x : Clone(x);
}

Shape Stacked(Shape leading, int64_t rows, int64_t columns) {
  leading.push_back(rows);
  leading.push_back(columns);
  return leading;
}

}  // namespace

Tensor Sum(const Tensor& x) { return ops::Compute(ops::CopyOp{}, {}, x); }
Tensor Sum(const Tensor& x, int axis) {
  return ops::Compute(ops::CopyOp{}, WithSize(x.shape(), AxisOf(x, axis), 1), x);
}

Tensor Mean(const Tensor& x) { return Sum(x) / static_cast<double>(x.size()); }
Tensor Mean(const Tensor& x, int axis) {
  return Sum(x, axis) / static_cast<double>(x.shape()[AxisOf(x, axis)]);
}

Tensor ArgMax(const Tensor& x, int axis) { return PositionsOf(ops::Extreme::kLargest, x, axis); }
Tensor ArgMin(const Tensor& x, int axis) { return PositionsOf(ops::Extreme::kSmallest, x, axis); }
Tensor Max(const Tensor& x, int axis) { return Gather(x, axis, ArgMax(x, axis)); }
Tensor Min(const Tensor& x, int axis) { return Gather(x, axis, ArgMin(x, axis)); }

// An axis at a time, so that no index outgrows a float.
Tensor Max(const Tensor& x) {
  if (x.shape().rank() == 0) return Clone(x);
  return Max(Max(x, -1).Reshape(Leading(x.shape(), x.shape().rank() - 1)));
}
Tensor Min(const Tensor& x) { return -Max(-x); }

Tensor Softmax(const Tensor& x, int axis) {
  const Tensor turned = Plain(Transpose(x, axis, -1));
  const Shape& shape = turned.shape();
  const size_t last = shape.rank() - 1;
  const Tensor rows = turned.Reshape({Leading(shape, last).elements(), shape[last]});
  const Tensor result = ops::Compute(ops::SoftmaxOp{}, rows.shape(), rows);
  return Plain(Transpose(result.Reshape(shape), axis, -1));
}

Tensor LogSoftmax(const Tensor& x, int axis) {
  const Tensor shifted = x - Detach(Max(x, axis));
  return shifted - Log(Sum(Exp(shifted), axis));
}

Tensor MatMul(const Tensor& a, const Tensor& b) {
  const size_t a_rank = a.shape().rank();
  const size_t b_rank = b.shape().rank();
  Require(a_rank >= 2 && b_rank >= 2 && a.shape()[a_rank - 1] == b.shape()[b_rank - 2],
          "cannot multiply {} by {}: the matrices must be [..., m, k] and [..., k, n]", a.shape(),
          b.shape());
  const int64_t m = a.shape()[a_rank - 2];
  const int64_t k = a.shape()[a_rank - 1];
  const int64_t n = b.shape()[b_rank - 1];
  const Shape stack =
      ops::BroadcastShapes(Leading(a.shape(), a_rank - 2), Leading(b.shape(), b_rank - 2));
  if (a_rank > 2 && b_rank == 2) {
    return MatMul(Plain(a).Reshape({stack.elements() * m, k}), b).Reshape(Stacked(stack, m, n));
  }
  const Tensor left = Factor(a).Broadcast(Stacked(stack, m, k));
  const Tensor right = Factor(b).Broadcast(Stacked(stack, k, n));
  Tensor result = ops::NewResult(Stacked(stack, m, n), a.device());
  for (int64_t i = 0; i < stack.elements(); ++i) {
    ops::Dispatch({ops::MatMulOp{}, MatrixOf(left, i), MatrixOf(right, i), {MatrixOf(result, i)}});
  }
  return result;
}

Tensor Reshape(const Tensor& x, Shape shape) {
  if (std::ranges::count(shape, -1) == 1) {
    const size_t open = std::ranges::find(shape, -1) - shape.begin();
    const int64_t known = WithSize(shape, open, 1).elements();
    Require(known > 0 && x.size() % known == 0, "cannot reshape {} to {}", x.shape(), shape);
    shape[open] = x.size() / known;
  }
  return (x.IsDense() ? x : Clone(x)).Reshape(shape);
}

Tensor Transpose(const Tensor& x, int a, int b) { return x.Transpose(AxisOf(x, a), AxisOf(x, b)); }

Tensor Slice(const Tensor& x, int axis, int64_t begin, int64_t end) {
  return x.Slice(AxisOf(x, axis), begin, end);
}

Tensor Concat(const std::vector<Tensor>& parts, int axis) {
  Require(!parts.empty(), "there is nothing to concatenate");
  const size_t along = AxisOf(parts.front(), axis);
  const Shape others = WithSize(parts.front().shape(), along, 0);
  int64_t length = 0;
  for (const Tensor& part : parts) {
    Require(part.shape().rank() == others.rank() && WithSize(part.shape(), along, 0) == others,
            "cannot concatenate {} and {} along axis {}: their other axes must be equal",
            parts.front().shape(), part.shape(), axis);
    length += part.shape()[along];
  }
  Tensor result = ops::NewResult(WithSize(others, along, length), parts.front().device());
  int64_t end = 0;
  for (const Tensor& part : parts) {
    const int64_t begin = std::exchange(end, end + part.shape()[along]);
    ops::Dispatch({.op = ops::CopyOp{}, .a = part, .result = {result.Slice(along, begin, end)}});
  }
  return result;
}

Tensor Gather(const Tensor& x, int axis, const Tensor& indices) {
  const size_t along = AxisOf(x, axis);
  Require(indices.shape().rank() == x.shape().rank(),
          "cannot gather from {} by the indices {}: they must have as many axes", x.shape(),
          indices.shape());
  const Shape shape = WithSize(x.shape(), along, indices.shape()[along]);
  const Tensor chosen = Lanes(indices.Broadcast(shape), along);
  return ops::Compute(ops::GatherOp{}, chosen.shape(), Lanes(x, along), chosen).Reshape(shape);
}

Tensor Take(const Tensor& x, int axis, const Tensor& indices) {
  const size_t along = AxisOf(x, axis);
  Shape shape = Leading(x.shape(), along);
  for (const int64_t size : indices.shape()) shape.push_back(size);
  for (size_t i = along + 1; i < x.shape().rank(); ++i) shape.push_back(x.shape()[i]);
  const Tensor lanes = Lanes(x, along);
  const Tensor chosen = Plain(indices)
                            .Reshape({indices.size(), 1})
                            .Broadcast(WithSize(lanes.shape(), 1, indices.size()));
  return ops::Compute(ops::GatherOp{}, chosen.shape(), lanes, chosen).Reshape(shape);
}

Tensor OneHot(const Tensor& indices, int64_t classes) {
  const Tensor chosen = Plain(indices).Reshape({indices.size(), 1, 1});
  const Tensor result = Full({indices.size(), classes, 1}, 0, indices.device());
  ops::Dispatch({ops::ScatterOp{}, Full(chosen.shape(), 1, indices.device()), chosen, {result}});
  Shape shape = indices.shape();
  shape.push_back(classes);
  return result.Reshape(shape);
}

}  // namespace singa
