#include "ops/kernels/cell.h"

#include "ops/rows/row_kernel.h"
#include "ops/runtime/checks.h"

namespace singa::ops {

CellRows CellStep::Rows() const {
  const Shape& state = hidden_before.shape();
  RequireShape("a cell's gates", gates, {state[0], GatesOf(cell), state[1]});
  RequireShape("a cell's recurrent terms", recurrent, gates.shape());
  RequireShape("a cell's next state", hidden_after, state);
  return {state[0],
          static_cast<int>(state[1]),
          cell,
          padding,
          time,
          Lines(gates),
          Lines(recurrent),
          Lines(hidden_before),
          Lines(hidden_after),
          Lines(memory_before),
          Lines(memory_after)};
}

void CellStep::Forward(const Tensor& y) const {
  BackendOf(gates, recurrent, hidden_after).RunRows({CellForwardRows{Rows(), Lines(y)}});
}

void CellStep::Backward(const Tensor& dy, const Tensor& dhidden, const Tensor& dmemory) const {
  BackendOf(gates, recurrent, dhidden)
      .RunRows({CellBackwardRows{Rows(), Lines(dy), Lines(dhidden), Lines(dmemory)}});
}

}  // namespace singa::ops
