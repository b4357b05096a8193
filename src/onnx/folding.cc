#include "onnx/folding.h"

#include <algorithm>
#include <numeric>

namespace singa::onnx {
namespace {

const Constant& At(Constants inputs, size_t index) {
  if (index >= inputs.size() || inputs[index] == nullptr)
    Fail("its input {} must be a constant", index + 1);
  return *inputs[index];
}

/// A small file must not get to fill the memory.
int64_t CountWithin(const Ints& shape) {
  constexpr int64_t kMost = int64_t{1} << 29;
  const int64_t count = Product(shape);
  Require(count <= kMost, "it would make a constant {}, which is too large", Describe(shape));
  return count;
}

void Append(const Constant& from, int64_t index, Constant& to) {
  from.integer ? to.integers.push_back(from.integers[index])
               : to.reals.push_back(from.reals[index]);
}

Ints StridesOf(const Ints& shape) {
  Ints strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

/// A copy of that view of `x`.
Constant Strided(const Constant& x, const Ints& shape, const Ints& strides, int64_t at = 0) {
  Constant y{.shape = shape, .integer = x.integer};
  Ints place(shape.size());
  for (int64_t left = CountWithin(shape); left > 0; --left) {
    Append(x, at, y);
    for (size_t axis = shape.size(); axis-- > 0;) {
      at += strides[axis];
      if (++place[axis] < shape[axis]) break;
      at -= strides[axis] * shape[axis];
      place[axis] = 0;
    }
  }
  return y;
}

Constant Literal(const Operation& node) {
  if (node.Has("value_int")) return Constant::OfIntegers({}, {node.Int("value_int", 0)});
  if (node.Has("value_float")) return Constant::Of({}, {node.Get("value_float", 0.0F)});
  const Ints integers = node.Get("value_ints", Ints());
  if (node.Has("value_ints")) return Constant::OfIntegers({std::ssize(integers)}, integers);
  const Floats reals = node.Get("value_floats", Floats());
  if (node.Has("value_floats")) return Constant::Of({std::ssize(reals)}, reals);
  Require(node.Has("value"), "its value is not a dense tensor of numbers");
  return node.Get("value", Constant());
}

Constant Converted(const Constant& x, bool integer) {
  return integer ? Constant::OfIntegers(x.shape, x.ToIntegers())
                 : Constant::Of(x.shape, x.ToFloats());
}

Constant Sliced(const Operation& node, Constants inputs) {
  const Constant& x = At(inputs, 0);
  Ints strides = StridesOf(x.shape);
  Ints shape;
  int64_t first = 0;
  for (const Cut& cut : CutsOf(node, inputs, x.shape)) {
    first += cut.first * strides[shape.size()];
    strides[shape.size()] *= cut.step;
    shape.push_back(cut.count);
  }
  return Strided(x, shape, strides, first);
}

Constant Gathered(const Operation& node, Constants inputs) {
  const Constant& x = At(inputs, 0);
  const Constant& picks = At(inputs, 1);
  const size_t axis = AxisOf(node.Int("axis", 0), x.shape.size());
  Constant y{.shape = x.shape, .integer = x.integer};
  y.shape.insert(y.shape.erase(y.shape.begin() + axis), picks.shape.begin(), picks.shape.end());
  const int64_t count = CountWithin(y.shape);
  const int64_t run = StridesOf(x.shape)[axis];
  const int64_t size = x.shape[axis];
  const Ints indices = picks.ToIntegers();
  for (int64_t i = 0; i < count; ++i) {
    const int64_t index = indices[i / run % std::ssize(indices)];
    Require(index >= -size && index < size, "it takes item {} of {}", index, size);
    Append(x, (i / run / std::ssize(indices) * size + (index + size) % size) * run + i % run, y);
  }
  return y;
}

Constant Joined(const Operation& node, Constants inputs) {
  Constant y{.shape = At(inputs, 0).shape, .integer = At(inputs, 0).integer};
  const size_t axis = AxisOf(node.Int("axis", 1), y.shape.size());
  for (size_t i = 1; i < inputs.size(); ++i) {
    const Constant& part = At(inputs, i);
    Ints fitting = y.shape;
    if (part.shape.size() == fitting.size()) fitting[axis] = part.shape[axis];
    Require(part.shape == fitting && part.integer == y.integer, "its inputs do not fit together");
    y.shape[axis] += part.shape[axis];
  }
  if (CountWithin(y.shape) == 0) return y;
  const int64_t rows = Product(std::span(y.shape).first(axis));
  for (int64_t row = 0; row < rows; ++row) {
    for (const Constant* part : inputs) {
      const int64_t run = static_cast<int64_t>(part->size()) / rows;
      for (int64_t i = 0; i < run; ++i) Append(*part, row * run + i, y);
    }
  }
  return y;
}

template <typename T>
T Apply(const std::string& type, T a, T b) {
  if (type == "Add") return a + b;
  if (type == "Sub") return a - b;
  return type == "Mul" ? a * b : a / b;
}

Constant Arithmetic(const Operation& node, Constants inputs) {
  const Ints shape = BroadcastShape(At(inputs, 0).shape, At(inputs, 1).shape);
  Constant a = Broadcast(At(inputs, 0), shape);
  const Constant b = Broadcast(At(inputs, 1), shape);
  Require(a.integer == b.integer, "its inputs have different types");
  for (size_t i = 0; i < a.reals.size(); ++i) a.reals[i] = Apply(node.type, a.reals[i], b.reals[i]);
  for (size_t i = 0; i < a.integers.size(); ++i) {
    const double roughly =
        Apply(node.type, static_cast<double>(a.integers[i]), static_cast<double>(b.integers[i]));
    Require(roughly > -0x1p62 && roughly < 0x1p62, "it overflows, or divides by zero");
    a.integers[i] = Apply(node.type, a.integers[i], b.integers[i]);
  }
  return a;
}

Ints Reshaped(const Operation& node, Constants inputs, const Ints& shape) {
  const Ints written = ListOf(node, inputs, 1, "shape").value_or(Ints());
  Ints sizes = written;
  for (size_t i = 0; i < std::min(sizes.size(), shape.size()); ++i) {
    if (sizes[i] == 0 && node.Int("allowzero", 0) == 0) sizes[i] = shape[i];
  }
  if (const auto rest = std::ranges::find(sizes, -1); rest != sizes.end()) {
    *rest = 1;
    *rest = Product(shape) / std::max<int64_t>(Product(sizes), 1);
  }
  Require(Product(sizes) == Product(shape), "its input does not fill the shape {}",
          Describe(written));
  return sizes;
}

/// For each of `rank` axes, whether it is among those.
std::vector<bool> Marked(const Ints& axes, size_t rank) {
  std::vector<bool> marks(rank);
  for (const int64_t axis : axes) {
    Require(!marks[AxisOf(axis, rank)], "it names the axis {} twice", axis);
    marks[AxisOf(axis, rank)] = true;
  }
  return marks;
}

}  // namespace

std::optional<Ints> ListOf(const Operation& node, Constants inputs, size_t index,
                           const std::string& attribute) {
  if (node.HasInput(index)) return At(inputs, index).ToIntegers();
  if (node.Has(attribute)) return node.Get(attribute, Ints());
  return std::nullopt;
}

Ints ShapeAfter(const Operation& node, Constants inputs, const Ints& shape) {
  if (node.type == "Reshape") return Reshaped(node, inputs, shape);
  if (node.type == "Flatten") {
    const int64_t written = node.Int("axis", 1);
    const size_t axis = written == std::ssize(shape) ? shape.size() : AxisOf(written, shape.size());
    return {Product(std::span(shape).first(axis)), Product(std::span(shape).subspan(axis))};
  }
  const Ints axes = ListOf(node, inputs, 1, "axes").value_or(Ints());
  Ints sizes;
  if (node.type == "Unsqueeze") {
    auto next = shape.begin();
    for (const bool added : Marked(axes, shape.size() + axes.size()))
      sizes.push_back(added ? 1 : *next++);
    return sizes;
  }
  const std::vector<bool> dropped = Marked(axes, shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    Require(!dropped[axis] || shape[axis] == 1, "its axis {} does not have the size 1", axis);
    if (axes.empty() ? shape[axis] != 1 : !dropped[axis]) sizes.push_back(shape[axis]);
  }
  return sizes;
}

Ints OrderOf(const Operation& node, size_t rank) {
  Ints reversed(rank);
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  Ints order = node.Get("perm", reversed);
  Require(std::ranges::is_permutation(order, reversed), "{} is no order of {} axes",
          Describe(order), rank);
  return order;
}

std::vector<Cut> CutsOf(const Operation& node, Constants inputs, const Ints& shape) {
  const Ints starts = ListOf(node, inputs, 1, "starts").value_or(Ints());
  const Ints ends = ListOf(node, inputs, 2, "ends").value_or(Ints());
  Ints leading(starts.size());
  std::iota(leading.begin(), leading.end(), 0);
  const Ints axes = ListOf(node, inputs, 3, "axes").value_or(leading);
  const Ints steps = ListOf(node, inputs, 4, "steps").value_or(Ints(starts.size(), 1));
  Require(
      ends.size() == starts.size() && axes.size() == starts.size() && steps.size() == starts.size(),
      "its starts, ends, axes and steps differ in number");
  std::vector<Cut> cuts(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) cuts[axis].count = shape[axis];
  for (size_t i = 0; i < starts.size(); ++i) {
    const size_t axis = AxisOf(axes[i], shape.size());
    const int64_t size = shape[axis];
    Require(steps[i] != 0, "it has a step of 0");
    if (size == 0) continue;
    const int64_t step = std::clamp(steps[i], -size, size);
    const int64_t back = step < 0 ? 1 : 0;
    const int64_t first =
        std::clamp<int64_t>(starts[i] + (starts[i] < 0 ? size : 0), 0, size - back);
    const int64_t end = std::clamp(ends[i] + (ends[i] < 0 ? size : 0), -back, size - back);
    cuts[axis] = {first, std::max<int64_t>(0, (end - first + step - 1 + 2 * back) / step), step};
  }
  return cuts;
}

Ints BroadcastShape(Ints a, Ints b) {
  if (a.size() < b.size()) a.swap(b);
  b.insert(b.begin(), a.size() - b.size(), 1);
  for (size_t axis = 0; axis < a.size(); ++axis) {
    Require(a[axis] == b[axis] || a[axis] == 1 || b[axis] == 1,
            "its inputs have the sizes {} and {} on axis {}", a[axis], b[axis], axis);
    if (a[axis] == 1) a[axis] = b[axis];
  }
  return a;
}

Constant Broadcast(const Constant& x, const Ints& shape) {
  Require(BroadcastShape(x.shape, shape) == shape, "its constant {} does not fit {}",
          Describe(x.shape), Describe(shape));
  Ints strides = StridesOf(x.shape);
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    if (x.shape[axis] == 1) strides[axis] = 0;
  }
  strides.insert(strides.begin(), shape.size() - strides.size(), 0);
  return Strided(x, shape, strides);
}

Constant Transposed(const Constant& x, const Ints& order) {
  const Ints before = StridesOf(x.shape);
  Ints shape;
  Ints strides;
  for (const int64_t axis : order) {
    shape.push_back(x.shape[axis]);
    strides.push_back(before[axis]);
  }
  return Strided(x, shape, strides);
}

std::optional<Constant> FoldConstants(const Operation& node, Constants inputs) {
  const std::string& type = node.type;
  if (type == "Constant") return Literal(node);
  if (type == "Identity") return At(inputs, 0);
  if (type == "Cast") return Converted(At(inputs, 0), !IsRealType(node.Int("to", kFloatType)));
  if (type == "Slice") return Sliced(node, inputs);
  if (type == "Gather") return Gathered(node, inputs);
  if (type == "Concat") return Joined(node, inputs);
  if (type == "Add" || type == "Sub" || type == "Mul" || type == "Div")
    return Arithmetic(node, inputs);
  if (type == "Transpose")
    return Transposed(At(inputs, 0), OrderOf(node, At(inputs, 0).shape.size()));
  if (type == "Expand")
    return Broadcast(At(inputs, 0),
                     BroadcastShape(At(inputs, 0).shape, At(inputs, 1).ToIntegers()));
  if (type == "ConstantOfShape") {
    Constant value = node.Get("value", Constant::Of({}, {0}));
    Require(value.size() == 1, "it needs one value");
    value.shape.clear();
    return Broadcast(value, At(inputs, 0).ToIntegers());
  }
  if (type == "Reshape" || type == "Flatten" || type == "Squeeze" || type == "Unsqueeze") {
    Constant y = At(inputs, 0);
    y.shape = ShapeAfter(node, inputs, y.shape);
    return y;
  }
  return std::nullopt;
}

}  // namespace singa::onnx
