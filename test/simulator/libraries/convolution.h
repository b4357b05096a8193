#pragma once

// The mathematics of a 2-D convolution and of its two gradients.

#include <array>
#include <cstdint>
#include <vector>

#include "simulator/libraries/arithmetic.h"

namespace singa::simulator {

/// Which array is computed from the other two.
enum class Pass : uint8_t { kForward, kBackwardData, kBackwardFilter };

struct Convolution {
  Pass pass;
  Array x;  ///< [N, C, H, W], or its gradient.
  Array w;  ///< [K, C / groups, R, S], or its gradient.
  Array y;  ///< [N, K, P, Q], or its gradient.
  std::array<int64_t, 2> stride, dilation, pad_before, pad_after;
  bool flipped;  ///< A true convolution rather than a cross-correlation.
  float alpha, beta;

  const Array& result() const {
    return pass == Pass::kForward ? y : pass == Pass::kBackwardData ? x : w;
  }
  int64_t groups() const { return x.dims[1] / w.dims[1]; }

  /// The dimensions that y must have.
  Extents OutputDims() const;

  /// The result before alpha and beta, in Gather's order, from inputs rounded to `mantissa_bits`.
  std::vector<double> Sums(int mantissa_bits) const;
};

}  // namespace singa::simulator
