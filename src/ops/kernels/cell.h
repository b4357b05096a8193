// One step in time of a recurrent layer, between its matrix products.
#pragma once

#include "ops/rows/rows.h"

namespace singa::ops {

/// The gates are PyTorch's: input, forget, cell and output for kLstm, and reset, update and new for
/// kGru, whose reset gate applies after the product.
enum class Cell : uint8_t { kTanh, kRelu, kGru, kLstm };

SINGA_HOST_DEVICE constexpr int GatesOf(Cell cell) {
  if (cell == Cell::kLstm) return 4;
  return cell == Cell::kGru ? 3 : 1;
}

struct CellRows;

/// Each tensor is contiguous along its last axis. Padding passes its state on, and puts out zeros.
struct CellStep {
  Cell cell;
  /// [batch, gates, hidden]: what the input and the earlier state add to each gate.
  Tensor gates, recurrent;
  /// [batch, hidden]. The memory is an LSTM's cell state. A GRU saves something in the later one.
  Tensor hidden_before, hidden_after, memory_before, memory_after;
  Padding padding = {};
  int64_t time = 0;

  /// As the row kernels see it. Throws InputError if the shapes do not fit.
  CellRows Rows() const;

  /// Writes the later state, and `y` if it is defined. Leaves in `gates` what Backward needs.
  void Forward(const Tensor& y) const;

  /// Replaces `gates` and `recurrent` by their gradients. Except in a GRU these are equal, and the
  /// two must be one tensor. `dhidden` and an LSTM's `dmemory` go from the later state's gradient
  /// to the earlier one's, without the part that passes through `recurrent`. `dy` is optional.
  void Backward(const Tensor& dy, const Tensor& dhidden, const Tensor& dmemory) const;
};

}  // namespace singa::ops
