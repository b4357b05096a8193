#include "ops/recurrence.h"

#include "ops/checks.h"
#include "ops/row_kernel.h"

namespace singa::ops {
namespace {

/// Added to a row of the transposed weights, so that the rows do not share a few cache sets.
constexpr int64_t kSkew = 16;
/// From so many rows in all, transposing the recurrent weights once makes up for its cost.
constexpr int64_t kWorthTransposing = 256;

CellRows RowsOf(const CellStep& step) {
  const Shape& state = step.hidden_before.shape();
  RequireShape("a cell's gates", step.gates, {state[0], GatesOf(step.cell), state[1]});
  RequireShape("a cell's recurrent terms", step.recurrent, step.gates.shape());
  RequireShape("a cell's next state", step.hidden_after, state);
  return {state[0],
          static_cast<int>(state[1]),
          step.cell,
          step.padding,
          step.time,
          Lines(step.gates),
          Lines(step.recurrent),
          Lines(step.hidden_before),
          Lines(step.hidden_after),
          Lines(step.memory_before),
          Lines(step.memory_after)};
}

Tensor StepOf(const Tensor& sequence, int64_t time) {
  return sequence.defined() ? sequence.Select(0, time) : Tensor();
}

}  // namespace

void CellStep::Forward(const Tensor& y) const {
  BackendOf(gates, recurrent, hidden_after).RunRows({CellForwardRows{RowsOf(*this), Lines(y)}});
}

void CellStep::Backward(const Tensor& dy, const Tensor& dhidden, const Tensor& dmemory) const {
  BackendOf(gates, recurrent, dhidden)
      .RunRows({CellBackwardRows{RowsOf(*this), Lines(dy), Lines(dhidden), Lines(dmemory)}});
}

Recurrence::Recurrence(const Spec& spec, Carver& saved, Carver& scratch) : spec_(spec) {
  const auto [cell, steps, batch, hidden, reversed] = spec;
  const int64_t width = GatesOf(cell) * hidden;
  gates_ = saved.Take({steps, batch, width});
  hidden_ = saved.Take({steps + 1, batch, hidden});
  if (GatesOf(cell) > 1) memory_ = saved.Take({steps + 1, batch, hidden});
  if (steps > 1 && steps * batch >= kWorthTransposing)
    transposed_ = scratch.Take({hidden, width + kSkew});
  product_ = scratch.Take({batch, width});
  dhidden_ = scratch.Take({batch, hidden});
  dmemory_ = scratch.Take({batch, hidden});
  drecurrent_ = cell == Cell::kGru ? scratch.Take({steps, batch, width}) : gates_;
}

Recurrence::State Recurrence::At(int64_t boundary) const {
  return {hidden_.Select(0, boundary),
          spec_.cell == Cell::kLstm ? memory_.Select(0, boundary) : Tensor()};
}

CellStep Recurrence::StepAt(int64_t time, const Tensor& recurrent, const Padding& padding) const {
  const Shape gates{spec_.batch, GatesOf(spec_.cell), spec_.hidden};
  const int64_t before = spec_.reversed ? time + 1 : time;
  const int64_t after = spec_.reversed ? time : time + 1;
  return {spec_.cell,
          gates_.Select(0, time).Reshape(gates),
          recurrent.Reshape(gates),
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
  Affine hidden = weights.hidden;
  if (transposed_.defined()) {
    hidden = {transposed_.Slice(1, 0, product_.shape()[1]), hidden.bias, true};
    Copy(weights.hidden.matrix().Transpose(), {hidden.weight});
  }
  for (int64_t i = 0; i < spec_.steps; ++i) {
    const CellStep step = StepAt(spec_.reversed ? spec_.steps - 1 - i : i, product_, padding);
    hidden.Forward(step.hidden_before, product_);
    step.Forward(StepOf(y, step.time));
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
  for (int64_t i = spec_.steps; i-- > 0;) {
    const int64_t time = spec_.reversed ? spec_.steps - 1 - i : i;
    const Tensor drecurrent = drecurrent_.Select(0, time);
    StepAt(time, drecurrent, padding).Backward(StepOf(dy, time), dhidden_, dmemory_);
    if (i > 0) MatMul(drecurrent, weights.hidden.matrix(), {dhidden_, Write::kAdd});
  }
  const int64_t first = spec_.reversed ? 1 : 0;
  weights.hidden.Backward(hidden_.Slice(0, first, first + spec_.steps), drecurrent_,
                          gradients.hidden, {});
  weights.input.Backward(x, gates_, gradients.input, dx);
}

}  // namespace singa::ops
