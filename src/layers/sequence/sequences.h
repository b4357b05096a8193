#pragma once

// What the layers of sequences [batch, positions, features] share.

#include "layers/layers.h"
#include "net/input/input_layer.h"
#include "ops/sequence/padding.h"

namespace singa {

/// A layer whose first source is sequences, and whose second, if any, says what in them is padding.
class SequenceLayer : public Layer {
 protected:
  void RequireSequences() const {
    const Shape& x = input_shape();
    Require(x.rank() == 3,
            "it takes sequences [batch, positions, features], not {}; a kEmbedding makes them of "
            "tokens",
            x);
    if (srclayers().size() < 2) return;
    ops::RequirePadding(x, input_shape(1), "its second source");
    if (ops::AreLengths(input_shape(1)) && x[1] > 1)
      RequireWholeNumbersFrom(*this, 1, x[1], "length");
  }

  int64_t length() const { return input_shape()[1]; }
  int64_t features() const { return input_shape()[2]; }

  /// Returns null unless the net generates text.
  DecodeState* decode_state() const { return state().context->options.decode_state.get(); }
  /// Returns the marks of padding, or an undefined tensor. A text that is generated has none.
  Tensor PaddingIn(const Graph& graph) const {
    return graph.num_inputs() > 1 && decode_state() == nullptr ? graph.input(1) : Tensor();
  }
};

}  // namespace singa
