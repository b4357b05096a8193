#pragma once

#include "ops/kernels/affine.h"
#include "ops/kernels/cell.h"
#include "ops/runtime/workspace_allocator.h"

namespace singa::ops {

/// One layer of a recurrent net, in one direction, over sequences [steps, batch, features]. All
/// that does not depend on the step before is one large product.
class Recurrence {
 public:
  struct Spec {
    Cell cell;
    int64_t steps, batch, hidden;
    bool reversed = false;
  };
  /// [batch, hidden] each. Only an LSTM has a memory.
  struct State {
    Tensor hidden, memory;
  };
  struct Weights {
    Affine input, hidden;
  };
  struct Gradients {
    Affine::Gradients input, hidden;
  };

  /// Takes its share of what the layer saves, and of a scratch that others may have too.
  Recurrence(const Spec& spec, WorkspaceAllocator& saved, WorkspaceAllocator& scratch);

  /// Where the caller puts the state to start from, and finds the one that Forward ends in.
  State first() const { return At(spec_.reversed ? spec_.steps : 0); }
  State last() const { return At(spec_.reversed ? 0 : spec_.steps); }

  /// `x` is row-major. `y` is optional, and contiguous along its last axis.
  void Forward(const Weights& weights, const Tensor& x, const Padding& padding,
               const Tensor& y) const;

  /// Once after each Forward. `dy` and `dlast`, which is of the last hidden state, are optional.
  void Backward(const Weights& weights, const Tensor& x, const Padding& padding, const Tensor& dy,
                const Tensor& dlast, const Gradients& gradients, const Sink& dx) const;

 private:
  /// The recurrent weights, packed if there are several steps.
  Factor FactorOf(const Tensor& matrix) const;
  State At(int64_t boundary) const;
  Tensor ByGates(const Tensor& rows) const;
  CellStep StepAt(int64_t time, const Tensor& recurrent, const Padding& padding) const;
  /// Turns the gates into their gradients.
  void StepBack(const Factor& weights, const Padding& padding, const Tensor& dy) const;

  Spec spec_;
  Tensor gates_, hidden_, memory_;  // The states are those at the steps + 1 boundaries.
  Tensor packed_, product_, dhidden_, dmemory_, drecurrent_;
};

}  // namespace singa::ops
