#pragma once

#include <cstdint>

namespace singa {

/// An operation that the layer before it may be able to do on its way out.
enum class Tail : uint8_t {
  kNone,
  kAdd,  ///< Of one more tensor of the same shape, which becomes the absorbing layer's next input.
  kRelu,
};

/// A layer that takes part in fusion also derives from this.
class Fusable {
 public:
  virtual ~Fusable() = default;

  virtual Tail AsTail() const { return Tail::kNone; }
  /// Returns whether this layer will do `tail` too from now on.
  virtual bool Absorb(Tail /*tail*/) { return false; }
};

}  // namespace singa
