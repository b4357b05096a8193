#include "ops/kernels/recurrence.h"

#include <algorithm>
#include <utility>

#include "ops/rows/recurrent_pass.h"
#include "ops/rows/row_kernel.h"
#include "ops/runtime/checks.h"

namespace singa::ops {
namespace {

Tensor StepOf(const Tensor& sequence, int64_t time) {
  return sequence.defined() ? sequence.Select(0, time) : Tensor();
}

}  // namespace

Recurrence::Recurrence(const Spec& spec, WorkspaceAllocator& saved, WorkspaceAllocator& scratch)
    : spec_(spec) {
  const auto [cell, steps, batch, hidden, reversed] = spec;
  const int64_t width = GatesOf(cell) * hidden;
  gates_ = saved.Take({steps, batch, width});
  hidden_ = saved.Take({steps + 1, batch, hidden});
  if (GatesOf(cell) > 1) memory_ = saved.Take({steps + 1, batch, hidden});
  if (steps > 1)
    packed_ = scratch.Take(
        {std::max(Factor::RoomFor({hidden, width}), Factor::RoomFor({width, hidden}))});
  product_ = scratch.Take({batch, width});
  dhidden_ = scratch.Take({batch, hidden});
  dmemory_ = scratch.Take({batch, hidden});
  drecurrent_ = cell == Cell::kGru ? scratch.Take({steps, batch, width}) : gates_;
}

Factor Recurrence::FactorOf(const Tensor& matrix) const {
  if (!packed_.defined()) return matrix;
  return {matrix, packed_.Slice(0, 0, Factor::RoomFor(matrix.shape()))};
}

Recurrence::State Recurrence::At(int64_t boundary) const {
  return {hidden_.Select(0, boundary),
          spec_.cell == Cell::kLstm ? memory_.Select(0, boundary) : Tensor()};
}

Tensor Recurrence::ByGates(const Tensor& rows) const {
  return rows.Reshape({spec_.batch, GatesOf(spec_.cell), spec_.hidden});
}

CellStep Recurrence::StepAt(int64_t time, const Tensor& recurrent, const Padding& padding) const {
  const int64_t before = spec_.reversed ? time + 1 : time;
  const int64_t after = spec_.reversed ? time : time + 1;
  return {spec_.cell,
          ByGates(gates_.Select(0, time)),
          recurrent,
          StepOf(hidden_, before),
          StepOf(hidden_, after),
          StepOf(memory_, before),
          StepOf(memory_, after),
          padding,
          time};
}

void Recurrence::Forward(const Weights& weights, const Tensor& x, const Padding& padding,
                         const Tensor& y) const {
  weights.input.Forward(x, gates_);
  const Factor hidden = FactorOf(weights.hidden.matrix().Transpose());
  // Only a GRU needs the recurrent terms apart. Elsewhere the product adds to the gates, which
  // brings those into the cache, and leaves just the bias for the cell.
  const bool apart = spec_.cell == Cell::kGru;
  const Tensor& bias = weights.hidden.bias;
  const Tensor row = product_.Select(0, 0);
  if (!apart) bias.defined() ? Copy(bias, {row}) : Fill(row, 0);
  const Tensor recurrent =
      apart ? ByGates(product_)
            : ByGates(product_).Select(0, 0).Broadcast(ByGates(product_).shape());
  const int64_t start = spec_.reversed ? spec_.steps - 1 : 0;
  const int64_t direction = spec_.reversed ? -1 : 1;
  const CellForwardRows cell{StepAt(start, recurrent, padding).Rows(), Lines(StepOf(y, start))};
  if (BackendOf(gates_).RunRecurrence(
          {cell, spec_.steps, direction, y.strides()[0], hidden, FloatsOf(bias)}))
    return;
  for (int64_t i = 0; i < spec_.steps; ++i) {
    const CellStep step = StepAt(start + i * direction, recurrent, padding);
    if (apart) {
      MatMul(step.hidden_before, hidden, {product_}, {.bias = bias});
    } else {
      MatMul(step.hidden_before, hidden, {gates_.Select(0, step.time), Write::kAdd});
    }
    step.Forward(StepOf(y, step.time));
  }
}

void Recurrence::StepBack(const Factor& weights, const Padding& padding, const Tensor& dy) const {
  const int64_t start = spec_.reversed ? 0 : spec_.steps - 1;
  const int64_t direction = spec_.reversed ? 1 : -1;
  const auto step = [&](int64_t time) {
    return StepAt(time, ByGates(drecurrent_.Select(0, time)), padding);
  };
  const CellBackwardRows cell{step(start).Rows(), Lines(StepOf(dy, start)), Lines(dhidden_),
                              Lines(dmemory_)};
  if (BackendOf(gates_).RunRecurrence({cell, spec_.steps, direction, dy.strides()[0], weights}))
    return;
  for (int64_t i = 0; i < spec_.steps; ++i) {
    const int64_t time = start + i * direction;
    step(time).Backward(StepOf(dy, time), dhidden_, dmemory_);
    if (i + 1 < spec_.steps) MatMul(drecurrent_.Select(0, time), weights, {dhidden_, Write::kAdd});
  }
}

void Recurrence::Backward(const Weights& weights, const Tensor& x, const Padding& padding,
                          const Tensor& dy, const Tensor& dlast, const Gradients& gradients,
                          const Sink& dx) const {
  if (dlast.defined()) {
    Copy(dlast, {dhidden_});
  } else {
    Fill(dhidden_, 0);
  }
  if (spec_.cell == Cell::kLstm) Fill(dmemory_, 0);
  StepBack(FactorOf(weights.hidden.matrix()), padding, dy);
  const int64_t first = spec_.reversed ? 1 : 0;
  Gradients rest = gradients;
  if (spec_.cell != Cell::kGru && rest.input.bias && rest.hidden.bias) {  // They are the same sum.
    const Tensor sum = product_.Select(0, 0);
    Copy(AsRows(gates_), {sum});
    Copy(sum, std::exchange(rest.input.bias, {}));
    Copy(sum, std::exchange(rest.hidden.bias, {}));
  }
  weights.hidden.Backward(hidden_.Slice(0, first, first + spec_.steps), drecurrent_, rest.hidden,
                          {});
  weights.input.Backward(x, gates_, rest.input, dx);
}

}  // namespace singa::ops
