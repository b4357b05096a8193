#include "ops/kernels/elementwise.h"

#include "core/strides.h"
#include "ops/runtime/checks.h"

namespace singa::ops {
namespace {

/// The shape of the loop that takes a result to its sink. Only one of them may be broadcast, so
/// that [n, 1] and [n] never make [n, n].
Shape LoopShape(const Shape& result, const Tensor& sink) {
  const Shape shape = BroadcastShapes(result, sink.shape());
  Require(shape.elements() == result.elements() || shape.elements() == sink.size(),
          "cannot store {} in {}: it would have to be both repeated and summed; reshape it first",
          result, sink.shape());
  return shape;
}

/// `x` viewed with the loop's shape. It must hold floats.
Tensor Operand(const Tensor& x, const Shape& shape) {
  if (x.dtype() != DType::kBFloat16) x.device_data<float>();
  return x.Broadcast(shape);
}

/// `y` viewed with the loop's shape. A sink that will collect sums starts from zero, so this comes
/// after every check.
Sink SinkOfLoop(const Sink& y, const Shape& shape) {
  if (y.tensor.shape() == shape) return y;
  const bool sums = y.tensor.size() != shape.elements();
  if (sums && !y.adds()) Fill(y.tensor, 0);
  return {y.tensor.Broadcast(shape), sums ? Write::kAdd : y.write};
}

bool IsDenseBatch(const Tensor& x) {
  return x.shape().rank() > 0 && (x.IsDense() || x.IsDense(Layout::kChannelsLast));
}

}  // namespace

Shape BroadcastShapes(const Shape& a, const Shape& b) {
  if (a.rank() < b.rank()) return BroadcastShapes(b, a);
  Shape shape = a;
  for (size_t axis = 0; axis < b.rank(); ++axis) {
    int64_t& size = shape[a.rank() - b.rank() + axis];
    Require(size == b[axis] || size == 1 || b[axis] == 1,
            "the shapes {} and {} do not fit: each axis must be equal, or 1 in one of them", a, b);
    if (size == 1) size = b[axis];
  }
  return shape;
}

void Fill(const Tensor& y, float value) { BackendOf(y).Fill(y, value); }

void Copy(const Tensor& x, const Sink& y) {
  if (!y || (!y.adds() && x.IsSameView(y.tensor))) return;
  const Shape shape = LoopShape(x.shape(), y.tensor);
  const Tensor source = Operand(x, shape);
  Backend& backend = BackendOf(x, y.tensor);
  const bool sums = y.tensor.size() < shape.elements();
  if (sums && backend.TrySum(source, {y.tensor.Broadcast(shape), y.write})) return;
  backend.Copy(source, SinkOfLoop(y, shape));
}

void Unary(const UnaryFormula& formula, const Tensor& x, const Tensor& y) {
  BackendOf(x, y).Unary(formula, x.Broadcast(y.shape()), y);
}

void Binary(const BinaryFormula& formula, const Tensor& a, const Tensor& b, const Sink& y) {
  if (!y) return;
  const Shape shape = LoopShape(BroadcastShapes(a.shape(), b.shape()), y.tensor);
  const Tensor first = Operand(a, shape);
  const Tensor second = Operand(b, shape);
  BackendOf(a, b, y.tensor).Binary(formula, first, second, SinkOfLoop(y, shape));
}

bool ReadsOutput(const UnaryFormula& formula) {
  return std::visit([]<typename Formula>(const Formula&) { return Formula::kReadsOutput; },
                    formula);
}

void UnaryBackward(const UnaryFormula& formula, const Tensor& value, const Tensor& dy,
                   const Sink& dx) {
  if (!dx) return;
  RequireShape("an activation's value", value, dy.shape());
  RequireShape("an activation's gradient", dx.tensor, dy.shape());
  BackendOf(value, dy, dx.tensor).UnaryBackward(formula, value, dy, dx);
}

void Standardize(const Tensor& x, const Tensor& mean, const Tensor& deviation, const Tensor& y) {
  RequireDense("the raw batch", x, y.shape());
  RequireDense("the mean", mean, y.shape().Sample());
  RequireDense("the deviation", deviation, y.shape().Sample());
  Require(IsDenseBatch(y), "the standardised batch {} must be dense", y.shape());
  BackendOf(x, mean, deviation, y).Standardize(x, mean, deviation, y);
}

void Dropout(const DropoutSpec& spec, const Tensor& x, const Sink& y) {
  if (!y) return;
  RequireShape("dropout's output", y.tensor, x.shape());
  RequireDense("dropout's clock", spec.clock, {2});
  Require(IsDenseBatch(x) && SameStrides(x.shape(), x.strides(), y.tensor.strides()),
          "dropout needs dense tensors of one layout");
  Require(spec.ratio >= 0 && spec.ratio < 1, "the dropout ratio {} is not in [0, 1)", spec.ratio);
  BackendOf(x, y.tensor, spec.clock).Dropout(spec, x, y);
}

}  // namespace singa::ops
