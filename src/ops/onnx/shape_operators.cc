#include <algorithm>
#include <cmath>

#include "ops/kernels/elementwise.h"
#include "ops/onnx/operators.h"

namespace singa::onnx {
namespace {

Tensor SizesAsTensor(Step& s) {
  const auto place = [&](int64_t axis) {
    return s.shape().begin() + std::clamp<int64_t>(axis + (axis < 0 ? s.rank() : 0), 0, s.rank());
  };
  const int64_t* const start = place(s.node.Int("start", 0));
  return s.Make({start, std::max(start, place(s.node.Int("end", s.rank())))});
}

Tensor ReshapeNode(Step& s) {
  Shape shape = ShapeOf(s.List("shape", 1));
  for (size_t axis = 0; axis < shape.rank() && s.node.Int("allowzero", 0) == 0; ++axis) {
    if (shape[axis] == 0) shape[axis] = s.shape()[s.AxisAt(static_cast<int64_t>(axis))];
  }
  return Reshape(s[0], shape);
}

Tensor Flatten(Step& s) {
  const int axis = s.node.Int("axis", 1) == s.rank() ? s.rank() : s.Axis(1);
  return Reshape(s[0], {ops::Leading(s.shape(), axis).elements(), -1});
}

Tensor Squeeze(Step& s) {
  const Ints axes = s.List("axes", 1);
  Ints sizes = SizesOf(s.shape());
  for (const int64_t axis : axes) sizes[s.AxisAt(axis)] = -1;
  std::erase(sizes, axes.empty() ? 1 : -1);
  return Reshape(s[0], ShapeOf(sizes));
}

Tensor Unsqueeze(Step& s) {
  Ints axes = s.List("axes", 1);
  Ints sizes = SizesOf(s.shape());
  for (int64_t& axis : axes) axis = static_cast<int64_t>(AxisOf(axis, sizes.size() + axes.size()));
  std::ranges::sort(axes);
  for (const int64_t axis : axes)
    sizes.insert(sizes.begin() + std::min(axis, std::ssize(sizes)), 1);
  return Reshape(s[0], ShapeOf(sizes));
}

/// A constant with one row, as a class token is in a graph for one sample, serves all the rows.
Tensor ConcatNode(Step& s) {
  int64_t rows = 1;
  for (size_t i = 0; i < s.inputs.size(); ++i) rows = std::max(rows, s.shape(i)[0]);
  std::vector<Tensor> parts;
  for (size_t i = 0; i < s.inputs.size(); ++i) {
    if (s.shape(i).elements() == 0) continue;
    parts.push_back(s.Axis(1) == 0 ? s[i] : ops::Expand(s[i], ops::WithSize(s.shape(i), 0, rows)));
  }
  return parts.empty() ? s[0] : Concat(parts, s.Axis(1));
}

Tensor Split(Step& s) {
  const int64_t length = s.shape()[s.Axis(0)];
  const int64_t count = std::ssize(s.outputs);
  Ints sizes = s.List("split", 1);
  for (int64_t each = (length + count - 1) / count, left = sizes.empty() ? length : 0; left > 0;
       left -= each)
    sizes.push_back(std::min(each, left));
  Require(std::ssize(sizes) == count, "it has {} parts and {} outputs", sizes.size(), count);
  for (int64_t i = 0, at = 0; i < count; at += sizes[i++]) {
    if (s.Wants(i)) s.outputs[i].tensor = Slice(s[0], s.Axis(0), at, at + sizes[i]);
  }
  return s.outputs[0].tensor;
}

Tensor SliceNode(Step& s) {
  const Ints starts = s.List("starts", 1);
  const Ints ends = s.List("ends", 2);
  const Ints axes =
      s.Has(3) || s.node.Has("axes") ? s.List("axes", 3) : Sequence(std::ssize(starts));
  const Ints steps = s.Has(4) ? s.Integers(4) : Ints(starts.size(), 1);
  Require(ends.size() == starts.size() && axes.size() == starts.size() &&
              steps.size() == starts.size() && std::ranges::count(steps, 0) == 0,
          "its starts, ends, axes and steps do not fit");
  Tensor y = s[0];
  for (size_t i = 0; i < axes.size(); ++i) {
    const int axis = s.AxisAt(axes[i]);
    const int64_t size = y.shape()[axis];
    const int64_t back = steps[i] < 0 ? 1 : 0;
    const auto place = [&](int64_t at, int64_t least) {
      return std::max(least, std::min(at + (at < 0 ? size : 0), size - back));
    };
    const int64_t start = place(starts[i], 0);
    const int64_t count =
        std::max<int64_t>(0, (place(ends[i], -back) - start + steps[i] - 1 + 2 * back) / steps[i]);
    y = steps[i] == 1 ? Slice(y, axis, start, start + count)
                      : Take(y, axis, s.Make(Sequence(count, start, steps[i])));
  }
  return y;
}

Tensor Tile(Step& s) {
  Tensor y = s[0];
  for (int axis = 0; const int64_t count : s.Integers(1)) {
    y = count == 1 ? y : Concat(std::vector(Sequence(count).size(), y), axis);
    ++axis;
  }
  return y;
}

/// Returns which of so many positions stands at a place that may lie outside them.
int64_t PlaceWithin(int64_t at, int64_t size, const std::string& mode) {
  if (mode == "edge" || size == 1) return std::clamp<int64_t>(at, 0, size - 1);
  Require(mode == "reflect" || mode == "wrap", "singa lacks its mode \"{}\"", mode);
  const int64_t period = mode == "wrap" ? size : 2 * size - 2;
  const int64_t phase = (at % period + period) % period;
  return phase < size ? phase : period - phase;
}

Tensor PadNode(Step& s) {
  const Ints pads = s.List("pads", 1);
  const Ints axes = s.Has(3) ? s.Integers(3) : Sequence(s.rank());
  Require(pads.size() == 2 * axes.size() && s[0].size() > 0, "its pads do not fit {}", s.shape());
  const std::string mode = s.node.Text("mode", "constant");
  Shape before = ShapeOf(Ints(s.rank(), 0));
  Shape after = before;
  Tensor y = s[0];
  for (size_t i = 0; i < axes.size(); ++i) {
    const int axis = s.AxisAt(axes[i]);
    before[axis] = std::max<int64_t>(pads[i], 0);
    after[axis] = std::max<int64_t>(pads[i + axes.size()], 0);
    y = Slice(y, axis, before[axis] - pads[i],
              y.shape()[axis] + pads[i + axes.size()] - after[axis]);
    if (mode == "constant" || before[axis] + after[axis] == 0 || y.size() == 0) continue;
    Ints places = Sequence(before[axis] + y.shape()[axis] + after[axis], -before[axis]);
    for (int64_t& place : places) place = PlaceWithin(place, y.shape()[axis], mode);
    y = Take(y, axis, s.Make(places));
  }
  if (mode != "constant") return y;
  if (s.Has(2) && !s.IsKnown(2))
    return Where(Pad(Full(y.shape(), 1, s.device), before, after), Pad(y, before, after), s[2]);
  return Pad(y, before, after,
             s.Has(2) && s[2].size() > 0 ? s.Reals(2).front() : s.node.Real("value", 0));
}

Tensor MoveBlocks(Step& s, bool to_space) {
  const Shape& x = s.shape();
  const int64_t b = s.node.Int("blocksize", 0);
  Require(x.rank() == 4 && b > 0 && b <= INT32_MAX, "it cannot move blocks of {} in {}", b, x);
  if (!to_space) {
    const Tensor y =
        Permute(Reshape(s[0], {x[0], x[1], x[2] / b, b, x[3] / b, b}), {0, 3, 5, 1, 2, 4});
    return Reshape(y, {x[0], -1, x[2] / b, x[3] / b});
  }
  const Tensor y = s.node.Text("mode", "DCR") == "DCR"
                       ? Permute(Reshape(s[0], {x[0], b, b, -1, x[2], x[3]}), {0, 3, 4, 1, 5, 2})
                       : Permute(Reshape(s[0], {x[0], -1, b, b, x[2], x[3]}), {0, 1, 4, 2, 5, 3});
  return Reshape(y, {x[0], -1, x[2] * b, x[3] * b});
}

Tensor Range(Step& s) {
  const double count = s[0].size() * s[1].size() * s[2].size() == 1
                           ? std::ceil((double{s.Reals(1)[0]} - s.Reals(0)[0]) / s.Reals(2)[0])
                           : NAN;
  Require(count < 0x1p40, "its start, limit and step make no range");
  return s.Make(Sequence(static_cast<int64_t>(std::max(count, 0.0)))) * s[2] + s[0];
}

/// Importing moves the attribute `value` to a second input.
Tensor ConstantOfShape(Step& s) {
  s.outputs[0].type = s.Has(1) ? s.inputs[1].type : kFloatType;
  return ops::Expand(s.Has(1) ? Reshape(s[1], {}) : s.Make({}, {0}), ShapeOf(s.Integers(0)));
}

}  // namespace

Operators ShapeOperators() {
  // clang-format off
  return {
    {"Shape", SizesAsTensor, Result::kOfShape},
    {"Size", [](Step& s) { return Reshape(s.Make({s.shape().elements()}), {}); }, Result::kOfShape},
    {"Range", Range},
    {"ConstantOfShape", ConstantOfShape},
    {"Reshape", ReshapeNode},
    {"Flatten", Flatten},
    {"Squeeze", Squeeze},
    {"Unsqueeze", Unsqueeze},
    {"Transpose", [](Step& s) { return Permute(s[0], ShapeOf(s.node.Get("perm", Sequence(s.rank(), s.rank() - 1, -1)))); }},
    {"Expand", [](Step& s) { return ops::Expand(s[0], ops::BroadcastShapes(s.shape(), ShapeOf(s.Integers(1)))); }},
    {"Concat", ConcatNode},
    {"Split", Split},
    {"Slice", SliceNode},
    {"Tile", Tile},
    {"Pad", PadNode},
    {"DepthToSpace", [](Step& s) { return MoveBlocks(s, true); }},
    {"SpaceToDepth", [](Step& s) { return MoveBlocks(s, false); }},
  };
  // clang-format on
}

}  // namespace singa::onnx
