#pragma once

#include <vector>

#include "ops/kernels/cell.h"
#include "ops/layer_scope.h"
#include "ops/op.h"

namespace singa::ops {

struct RecurrenceOptions {
  Cell cell = Cell::kTanh;
  int levels = 1;
  bool bidirectional = false;
  bool last_state = false;  ///< Whether it puts out only that, and not each position's.
  float dropout = 0;        ///< Between the levels.
  Tensor padding = {};      ///< As in AttentionOptions.
  /// The hidden state, and an LSTM's cell state, that go from one training batch to the next. Each
  /// is [levels, the rows of the group's batch, hidden].
  std::vector<Tensor> carried = {};
  RowShare rows = {};  ///< This worker's among them.
};

/// For Layer::Define. Runs a stack of recurrences over x [batch, positions, features]. `weights`
/// has PyTorch's weight_ih and weight_hh, and perhaps bias_ih and bias_hh, for each level and
/// direction.
Tensor Recur(const Tensor& x, const std::vector<Tensor>& weights, const RecurrenceOptions& options);

/// Returns the ONNX form of that op, whose padding, if any, is the input after the weights.
std::string ExportRecurrence(onnx::Writer& out, const RecurrenceOptions& options, size_t weights);

}  // namespace singa::ops
