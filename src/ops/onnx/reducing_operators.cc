#include <algorithm>

#include "ops/onnx/operators.h"

namespace singa::onnx {
namespace {

using Reduction = Tensor (*)(const Tensor&, int);

Tensor ProductAlong(const Tensor& x, int axis) {
  const int64_t size = x.shape()[axis];
  if (size < 2) return x;
  return ProductAlong(Slice(x, axis, 0, size / 2), axis) *
         ProductAlong(Slice(x, axis, size / 2, size), axis);
}

Tensor LogSumExp(const Tensor& x, int axis) {
  const Tensor most = Clamp(Detach(Max(x, axis)), -3e38, 3e38);
  return most + Log(Sum(Exp(x - most), axis));
}

/// Pooling reads images in the layout that convolutions leave them in.
Tensor ReduceAxes(Tensor x, Ints axes, Reduction reduction) {
  const Shape shape = x.shape();
  Require(x.size() > 0, "singa does not reduce the empty tensor {}", shape);
  std::ranges::sort(axes);
  if (shape.rank() == 4 && axes == Ints{2, 3} &&
      (reduction == Reduction{Mean} || reduction == Reduction{Max}))
    return (reduction == Reduction{Mean} ? AveragePool : MaxPool)(x,
                                                                  {{shape[2], shape[3]}, {1, 1}});
  for (const int64_t axis : axes) x = reduction(x, static_cast<int>(axis));
  return x;
}

Tensor Reduce(const Step& s, const Tensor& x, Reduction reduction) {
  Ints axes = s.List("axes", 1);
  if (axes.empty() && s.node.Int("noop_with_empty_axes", 0) == 0) axes = Sequence(s.rank());
  Ints kept = SizesOf(s.shape());
  for (int64_t& axis : axes) kept[axis = s.AxisAt(axis)] = -1;
  std::erase(kept, -1);
  const Tensor y = ReduceAxes(x, axes, reduction);
  return s.node.Int("keepdims", 1) != 0 ? y : Reshape(y, ShapeOf(kept));
}

/// Before operator set 13, all the axes from that one on count as one.
Tensor AlongClasses(const Step& s, Reduction function) {
  if (s.opset >= 13) return function(s[0], s.Axis(-1));
  if (s.Axis(1) + 1 == s.rank()) return function(s[0], s.Axis(1));
  return Reshape(function(Reshape(s[0], {ops::Leading(s.shape(), s.Axis(1)).elements(), -1}), 1),
                 s.shape());
}

Tensor FirstLargest(const Tensor& x, int axis) {
  const Tensor places = Reshape(ArgMax(Transpose(x, axis, -1), -1), {-1});
  return Transpose(Reshape(OneHot(places, x.shape()[axis]), Transpose(x, axis, -1).shape()), axis,
                   -1);
}

Tensor LpNormalization(Step& s) {
  const int axis = s.Axis(-1);
  const Tensor norm = s.node.Int("p", 2) == 1 ? Sum(Abs(s[0]), axis) : Sqrt(Sum(s[0] * s[0], axis));
  return Where(norm, s[0] / norm, 0);
}

/// A factor of a product, with a letter for each of its axes.
struct Factor {
  Tensor x;
  std::string axes;

  /// Sums over the letters that no group has, and returns it with one axis for each group.
  Tensor Grouped(const Names& groups) const {
    Tensor y = x;
    Shape order;
    Shape sizes;
    for (const std::string& group : groups) {
      sizes.push_back(1);
      for (const char letter : group) {
        Require(axes.find(letter) != std::string::npos, "its equation lacks an axis {}", letter);
        order.push_back(static_cast<int64_t>(axes.find(letter)));
        sizes[sizes.rank() - 1] *= x.shape()[axes.find(letter)];
      }
    }
    for (int axis = 0; axis < std::ssize(axes); ++axis) {
      if (std::ranges::count(order, axis) > 0) continue;
      y = Sum(y, axis);
      order.push_back(axis);
    }
    return Reshape(Permute(y, order), sizes);
  }
};

/// Returns a b, summed over the letters that are not `kept`.
Factor Contract(const Factor& a, const Factor& b, const std::string& kept) {
  const auto has = [](const std::string& axes, char letter) {
    return axes.find(letter) != std::string::npos;
  };
  std::string stack, rows, inner, columns;  // NOLINT(readability-isolate-declaration)
  for (const char letter : a.axes) {
    if (has(b.axes, letter)) (has(kept, letter) ? stack : inner) += letter;
    if (!has(b.axes, letter) && has(kept, letter)) rows += letter;
  }
  for (const char letter : b.axes)
    columns.append(!has(a.axes, letter) && has(kept, letter) ? 1 : 0, letter);
  Shape shape;
  for (const char letter : stack + rows) shape.push_back(a.x.shape()[a.axes.find(letter)]);
  for (const char letter : columns) shape.push_back(b.x.shape()[b.axes.find(letter)]);
  return {
      Reshape(MatMul(a.Grouped({stack, rows, inner}), b.Grouped({stack, inner, columns})), shape),
      stack + rows + columns};
}

/// The axes that an ellipsis stands for get digits.
Tensor Einsum(Step& s) {
  std::string equation = s.node.Text("equation", "");
  std::erase(equation, ' ');
  const size_t arrow = std::min(equation.find("->"), equation.size());
  std::vector<Factor> factors;
  std::string all;
  std::string dotted;
  for (size_t at = 0; at <= arrow; at = std::min(equation.find(',', at), arrow) + 1) {
    std::string axes = equation.substr(at, std::min(equation.find(',', at), arrow) - at);
    const size_t rank = s.shape(factors.size()).rank();
    if (const size_t dots = axes.find("...");
        dots != std::string::npos && axes.size() <= rank + 3) {
      const std::string digits = std::string("012345").substr(3 + axes.size() - rank);
      dotted = digits.size() > dotted.size() ? digits : dotted;
      axes.replace(dots, 3, digits);
    }
    const auto repeats = [&](char letter) { return std::ranges::count(axes, letter) > 1; };
    Require(axes.size() == rank && std::ranges::none_of(axes, repeats),
            "singa lacks the equation {}", equation);
    all += factors.emplace_back(Factor{s[factors.size()], axes}).axes;
  }
  std::string result = arrow < equation.size() ? equation.substr(arrow + 2) : "...";
  for (char letter = 'A'; arrow == equation.size() && letter <= 'z'; ++letter)
    result.append(std::ranges::count(all, letter) == 1 ? 1 : 0, letter);
  if (const size_t dots = result.find("..."); dots != std::string::npos)
    result.replace(dots, 3, dotted);
  Factor y = factors.front();
  all.erase(0, y.axes.size());
  for (size_t i = 1; i < factors.size(); ++i)
    y = Contract(y, factors[i], result + all.erase(0, factors[i].axes.size()));
  Names groups;
  for (const char letter : result) groups.emplace_back(1, letter);
  return y.Grouped(groups);
}

}  // namespace

Operators ReducingOperators() {
  // clang-format off
  return {
    {"ReduceSum", [](Step& s) { return Reduce(s, s[0], Sum); }, Result::kArithmetic},
    {"ReduceMean", [](Step& s) { return CutOff(s, Reduce(s, s[0], Mean)); }},
    {"ReduceMax", [](Step& s) { return Reduce(s, s[0], Max); }},
    {"ReduceMin", [](Step& s) { return Reduce(s, s[0], Min); }},
    {"ReduceProd", [](Step& s) { return Reduce(s, s[0], ProductAlong); }, Result::kArithmetic},
    {"ReduceL1", [](Step& s) { return Reduce(s, Abs(s[0]), Sum); }},
    {"ReduceL2", [](Step& s) { return CutOff(s, Sqrt(Reduce(s, s[0] * s[0], Sum))); }},
    {"ReduceSumSquare", [](Step& s) { return Reduce(s, s[0] * s[0], Sum); }},
    {"ReduceLogSum", [](Step& s) { return Log(Reduce(s, s[0], Sum)); }},
    {"ReduceLogSumExp", [](Step& s) { return Reduce(s, s[0], LogSumExp); }},
    {"GlobalAveragePool", [](Step& s) { return ReduceAxes(s[0], Sequence(s.rank() - 2, 2), Mean); }},
    {"GlobalMaxPool", [](Step& s) { return ReduceAxes(s[0], Sequence(s.rank() - 2, 2), Max); }},
    {"Softmax", [](Step& s) { return AlongClasses(s, Softmax); }},
    {"LogSoftmax", [](Step& s) { return AlongClasses(s, LogSoftmax); }},
    {"Hardmax", [](Step& s) { return AlongClasses(s, FirstLargest); }},
    {"LpNormalization", LpNormalization},
    {"Einsum", Einsum},
  };
  // clang-format on
}

}  // namespace singa::onnx
