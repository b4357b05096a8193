// What the layers of sequences [batch, positions, features] share.
#pragma once

#include "core/check.h"
#include "layers/layers.h"
#include "net/decode_state.h"
#include "net/input_layer.h"
#include "net/node.h"
#include "ops/rows/rows.h"

namespace singa {

/// A layer whose first source is sequences, and whose second, if any, says what in them is padding.
class SequenceLayer : public Layer {
 public:
  bool PassesGradient(size_t input) const override { return input == 0; }

 protected:
  /// For Setup.
  void RequireSequences() const {
    const Shape& x = input_shape();
    Require(x.rank() == 3,
            "it takes sequences [batch, positions, features], not {}; a kEmbedding makes them of "
            "tokens",
            x);
    if (srclayers().size() < 2) return;
    const Shape& marks = input_shape(1);
    Require(marks[0] == x[0] && (marks.elements() == x[0] || marks.elements() == x[0] * x[1]),
            "its second source says what is padding in {}, so it needs a length for each sample or "
            "a value for each position, and is {}",
            x, marks);
    if (marks.elements() == x[0] && x[1] > 1) RequireWholeNumbersFrom(*this, 1, x[1], "length");
  }

  int64_t batch() const { return input_shape()[0]; }
  int64_t length() const { return input_shape()[1]; }
  int64_t features() const { return input_shape()[2]; }

  /// Null unless the net generates text, which has no padding.
  DecodeState* decode_state() const { return node().context->options.decode_state.get(); }
  bool cached() const { return decode_state() != nullptr && decode_state()->cached; }
  ops::Padding padding() const {
    return srclayers().size() > 1 && decode_state() == nullptr ? ops::Padding(input(1))
                                                               : ops::Padding();
  }
};

/// The layer's own random numbers.
inline ops::Noise NoiseOf(const Layer& layer) {
  const NetContext& context = *layer.node().context;
  return {RandomKey(context.options.seed, "noise", layer.name()),
          layer.node().clock().device_data<int64_t>()};
}

}  // namespace singa
