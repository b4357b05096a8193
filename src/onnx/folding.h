#pragma once

// Operators on tensors that are known when a graph is imported: weights, and shapes.

#include <optional>
#include <span>

#include "ops/onnx/graph.h"

namespace singa::onnx {

/// A node's inputs, with null for one that is left out or is not constant.
using Constants = std::span<const Constant* const>;

/// The node's output, or nothing if its operator is not one that can be folded. All its inputs must
/// be constant. These functions throw InputError.
std::optional<Constant> FoldConstants(const Operation& node, Constants inputs);

/// The list that later operator sets have as that input, and earlier ones as that attribute.
std::optional<Ints> ListOf(const Operation& node, Constants inputs, size_t index,
                           const std::string& attribute);

/// The output's shape for Reshape, Flatten, Squeeze or Unsqueeze.
Ints ShapeAfter(const Operation& node, Constants inputs, const Ints& shape);
/// That of Transpose's axes.
Ints OrderOf(const Operation& node, size_t rank);

/// What Slice takes of one axis.
struct Cut {
  int64_t first = 0;
  int64_t count = 0;
  int64_t step = 1;
};
std::vector<Cut> CutsOf(const Operation& node, Constants inputs, const Ints& shape);

/// By NumPy's rules.
Ints BroadcastShape(Ints a, Ints b);
Constant Broadcast(const Constant& x, const Ints& shape);
Constant Transposed(const Constant& x, const Ints& order);

}  // namespace singa::onnx
