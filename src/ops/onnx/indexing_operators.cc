#include <algorithm>

#include "ops/onnx/operators.h"
#include "ops/reduce/top_k.h"

namespace singa::onnx {
namespace {

/// A negative index counts from the end.
Tensor FromFront(const Tensor& indices, const TensorOrNumber& size) {
  return indices + Less(indices, 0) * size;
}

Tensor GatherSlices(Step& s) {
  const int axis = s.Axis(0);
  const int64_t size = s.shape()[axis];
  Ints shape = SizesOf(s.shape());
  shape.insert(shape.erase(shape.begin() + axis), s.shape(1).begin(), s.shape(1).end());
  if (const Ints picks = s.IsKnown(1) ? s.Integers(1) : Ints(); !picks.empty()) {
    const int64_t first = picks.front() + (picks.front() < 0 ? size : 0);
    if (picks == Sequence(std::ssize(picks), picks.front()) && first + std::ssize(picks) <= size)
      return Reshape(Slice(s[0], axis, first, first + std::ssize(picks)), ShapeOf(shape));
  }
  const Tensor indices = FromFront(s[1], static_cast<double>(size));
  return axis == 0 && s.rank() == 2 ? Embedding(indices, s[0]) : Take(s[0], axis, indices);
}

Tensor GatherElements(Step& s) {
  Tensor x = s[0];
  for (int axis = 0; axis < s.rank(); ++axis) {
    if (axis != s.Axis(0)) x = Slice(x, axis, 0, s.shape(1)[axis]);
  }
  return Gather(x, s.Axis(0), FromFront(s[1], static_cast<double>(s.shape()[s.Axis(0)])));
}

/// Takes the slices of `x` that the tuples along the last axis of the second input name.
Tensor GatherByTuples(const Step& s, const Tensor& x, int64_t batch_axes) {
  const Shape& all = x.shape();
  const auto axes = static_cast<int64_t>(s.shape(1).rank()) - 1;
  const int64_t width = axes >= 0 ? s.shape(1)[axes] : -1;
  Require(batch_axes >= 0 && batch_axes <= axes && width >= 0 && batch_axes + width <= s.rank(),
          "its indices {} do not fit {}", s.shape(1), all);
  const Ints sizes(all.begin() + batch_axes, all.begin() + batch_axes + width);
  Ints strides(width);
  for (int64_t i = 0; i < width; ++i) strides[i] = Product(std::span(sizes).subspan(i + 1));
  const int64_t rows = ops::Leading(all, batch_axes).elements();
  const Tensor places = Sum(FromFront(s[1], s.Make(sizes)) * s.Make(strides), -1);
  Shape shape = ops::Leading(s.shape(1), axes);
  for (int64_t axis = batch_axes + width; axis < s.rank(); ++axis) shape.push_back(all[axis]);
  return Reshape(Gather(Reshape(x, {rows, Product(sizes), -1}), 1, Reshape(places, {rows, -1, 1})),
                 shape);
}

/// Scattering to known places is gathering: each element comes from the data or from the updates.
Tensor Scatter(Step& s, bool by_tuples) {
  Require(s.node.Text("reduction", "none") == "none", "singa lacks its attribute reduction");
  const Floats indices = s.Reals(1);
  Ints sources = Sequence(s[0].size());
  Step places = s;
  places.device = s.inputs[1].tensor.device();
  places.inputs[1].tensor = places.Make(s.shape(1), indices);
  places.inputs[0].tensor = Reshape(places.Make(sources), s.shape());
  const Floats targets =
      (by_tuples ? GatherByTuples(places, places[0], 0) : GatherElements(places)).ToVector();
  Require(std::ssize(targets) == s[2].size(), "its updates {} do not fit its indices", s.shape(2));
  for (int64_t i = 0; i < s[2].size(); ++i)
    sources[static_cast<size_t>(targets[i])] = s[0].size() + i;
  const Tensor both = Concat({Reshape(s[0], {-1}), Reshape(s[2], {-1})}, 0);
  return Reshape(Take(both, 0, s.Make(sources)), s.shape());
}

Tensor NonZero(Step& s) {
  const Floats values = s.Reals(0);
  Ints places;
  for (int axis = 0; axis < s.rank(); ++axis) {
    const Shape around = ops::AroundAxis(s.shape(), axis);
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      if (values[i] != 0) places.push_back(i / around[2] % around[1]);
    }
  }
  return Reshape(s.Make(places), {s.rank(), std::ssize(values) - std::ranges::count(values, 0)});
}

Tensor OneHotAlong(const Tensor& indices, int64_t depth, int64_t axis) {
  Ints order = Sequence(static_cast<int64_t>(indices.shape().rank()));
  order.insert(order.begin() + static_cast<int64_t>(AxisOf(axis, order.size() + 1)),
               std::ssize(order));
  return Permute(OneHot(indices, depth), ShapeOf(order));
}

Tensor OneHotOfValues(Step& s) {
  const int64_t depth = s.Integer(1);
  const Tensor indices = FromFront(Truncate(s[0]), static_cast<double>(depth));
  const Tensor hot = OneHotAlong(indices, depth, s.node.Int("axis", -1));
  s.outputs[0].type = s.Has(2) ? s.inputs[2].type : 0;
  return Where(hot, Slice(s[2], 0, 1, 2), Slice(s[2], 0, 0, 1));
}

Tensor Reversed(const Step& s, const Tensor& x, int axis) {
  const int64_t size = x.shape()[ops::AxisOf(x, axis)];
  return Take(x, axis, s.Make(Sequence(size, size - 1, -1)));
}

template <Tensor (*kFind)(const Tensor&, int)>
Tensor PlaceOfExtreme(Step& s) {
  const int axis = s.Axis(0);
  const Tensor y =
      s.node.Int("select_last_index", 0) == 0
          ? kFind(s[0], axis)
          : static_cast<double>(s.shape()[axis] - 1) - kFind(Reversed(s, s[0], axis), axis);
  Ints shape = SizesOf(y.shape());
  if (s.node.Int("keepdims", 1) == 0) shape.erase(shape.begin() + axis);
  return Reshape(y, ShapeOf(shape));
}

/// Of equal values ONNX takes the earlier, and singa the later.
Tensor TopK(Step& s) {
  const int64_t count = s.Has(1) ? s.Integer(1) : s.node.Int("k", 0);
  const Tensor x = Transpose(s[0], s.Axis(-1), -1);
  const int64_t size = ops::LastSize(x.shape());
  const Tensor rows = Reshape(Reversed(s, s.node.Int("largest", 1) != 0 ? x : -x, -1), {-1, size});
  const Tensor places = Reshape(static_cast<double>(size - 1) - ops::TopKPositions(rows, count),
                                ops::WithSize(x.shape(), s.rank() - 1, count));
  if (s.Wants(1))
    s.outputs[1] = {Transpose(places, s.Axis(-1), -1), kInt64Type, s.outputs[1].known};
  return Transpose(Gather(x, -1, places), s.Axis(-1), -1);
}

Tensor Triangle(Step& s) {
  const Tensor rows = AlongAxis(s.Make(Sequence(s.shape()[s.AxisAt(-2)])), 0, 2);
  const Tensor diagonals = s.Make(Sequence(s.shape()[s.AxisAt(-1)])) - rows;
  const Tensor first = s.Has(1) ? Reshape(s[1], {}) : s.Make({}, {0});
  return Where((s.node.Int("upper", 1) != 0 ? GreaterEqual : LessEqual)(diagonals, first), s[0], 0);
}

/// Each round adds the sums from twice as far back.
Tensor CumulativeSum(Step& s) {
  const int axis = s.AxisAt(s.Integer(1));
  const int64_t size = s.shape()[axis];
  const bool reverse = s.node.Int("reverse", 0) != 0;
  const auto shifted = [&](const Tensor& x, int64_t by) {
    const Shape none = ShapeOf(Ints(s.rank(), 0));
    const Shape some = ops::WithSize(none, axis, by);
    return reverse ? Slice(Pad(x, none, some), axis, by, size + by)
                   : Slice(Pad(x, some, none), axis, 0, size);
  };
  Tensor y = s.node.Int("exclusive", 0) != 0 ? shifted(s[0], 1) : s[0];
  for (int64_t by = 1; by < size; by *= 2) y = y + shifted(y, by);
  return y;
}

}  // namespace

Operators IndexingOperators() {
  // clang-format off
  return {
    {"Gather", GatherSlices},
    {"GatherElements", GatherElements},
    {"GatherND", [](Step& s) { return GatherByTuples(s, s[0], s.node.Int("batch_dims", 0)); }},
    {"Scatter", [](Step& s) { return Scatter(s, false); }},
    {"ScatterElements", [](Step& s) { return Scatter(s, false); }},
    {"ScatterND", [](Step& s) { return Scatter(s, true); }},
    {"NonZero", NonZero, Result::kIndices},
    {"OneHot", OneHotOfValues},
    {"ArgMax", PlaceOfExtreme<ArgMax>, Result::kIndices},
    {"ArgMin", PlaceOfExtreme<ArgMin>, Result::kIndices},
    {"TopK", TopK},
    {"Trilu", Triangle},
    {"CumSum", CumulativeSum, Result::kArithmetic},
  };
  // clang-format on
}

}  // namespace singa::onnx
