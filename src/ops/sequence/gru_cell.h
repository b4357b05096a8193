#pragma once

#include <array>

#include "singa/core/tensor.h"

namespace singa::ops {

/// Each has a tensor for the reset, the update and the new gate. The biases are optional.
struct GruWeights {
  std::array<Tensor, 3> input, hidden, bias;
};

/// Returns the state after one step of a GRU on x [batch, features]. An undefined `before` is zero.
Tensor GruCell(const Tensor& x, const Tensor& before, const GruWeights& weights);

}  // namespace singa::ops
