#pragma once

#include <variant>

#include "ops/kernels/matmul.h"
#include "ops/rows/cell.h"

namespace singa::ops {

/// All the steps of one pass of a Recurrence, for a back end that can take them faster together.
///
/// Forward, a step adds the earlier state times the weights to the gates, and then runs the cell.
/// In a GRU that product, with the bias, goes to `recurrent` instead. Backward, it runs the cell,
/// and then, unless it is the last, adds `recurrent` times the weights to `dhidden`.
struct RecurrentPass {
  /// The cell of the step that comes first. Its gates and states, and backward also `recurrent`,
  /// are parts of dense sequences.
  std::variant<CellForwardRows, CellBackwardRows> first;
  int64_t steps;
  int64_t direction;     ///< What each step adds to the time: 1 or -1.
  int64_t output_pitch;  ///< From one time's `y` or `dy` to the next.
  const Factor& weights;
  const float* bias = nullptr;
};

}  // namespace singa::ops
