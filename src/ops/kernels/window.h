#pragma once

#include <cstdint>

namespace singa::ops {

/// How a window slides along one axis of an image.
struct Sweep {
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t pad = 0;  ///< On each side.
  int64_t dilation = 1;

  /// The cells from the window's first to its last.
  int64_t span() const { return dilation * (kernel - 1) + 1; }

  /// The number of windows over `size` cells, which must be at least span() with the padding.
  /// Rounding up keeps a last, partial window, unless it would start beyond the input.
  int64_t Count(int64_t size, bool round_up = false) const {
    const int64_t count = (size + 2 * pad - span() + (round_up ? stride - 1 : 0)) / stride + 1;
    return round_up && (count - 1) * stride >= size + pad ? count - 1 : count;
  }

  bool operator==(const Sweep&) const = default;
};

struct Window {
  Sweep y;
  Sweep x;

  bool operator==(const Window&) const = default;
};

}  // namespace singa::ops
