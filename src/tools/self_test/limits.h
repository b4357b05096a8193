#pragma once

// How far two right answers may lie apart. An error is the largest difference in a tensor over the
// largest magnitude expected in it, so one wrong element shows, and a result that is 5% too large
// has the error 0.05.
//
// The limits allow for rounding alone, so a check keeps away from kinks: both sides start from the
// same bits, and no gradient passes where rounding could flip a ReLU.

#include "singa/core/device.h"

namespace singa::self_test {

using Limit = double (*)(Precision);

/// The largest relative error of one rounding to 23, 10 or 7 bits of mantissa.
constexpr double Roundoff(Precision precision) {
  if (precision == Precision::kFloat32) return 0x1p-24;
  return precision == Precision::kTF32 ? 0x1p-11 : 0x1p-8;
}

/// For work that rounds alike on both sides, or not at all.
constexpr double Exact(Precision /*precision*/) { return 0; }

/// For one operation or layer.
///
/// float32: n terms summed in another order differ by about sqrt(n) roundoffs, and no sum here has
/// over 2^18. Twice that is still a fifth of what TF32 would cause, if a kernel slipped into it.
/// TF32: a tensor core may truncate both factors, which is up to 4 roundoffs for each product.
/// These mostly cancel in a sum, and the limit is twice as much.
/// bf16: the inputs are exact, and a result is stored up to three times, as by a convolution, its
/// bias and an addition. A gradient may then use a rounded output twice, as tanh's does.
constexpr double Rounding(Precision precision) {
  if (precision == Precision::kFloat32) return 1024 * Roundoff(precision);
  return (precision == Precision::kTF32 ? 8 : 5) * Roundoff(precision);
}

/// The same for a convolution. In TF32 that may use Winograd's method, whose transforms magnify
/// the rounding about tenfold.
constexpr double ConvolutionRounding(Precision precision) {
  return precision == Precision::kTF32 ? 32 * Roundoff(precision) : Rounding(precision);
}

/// The same for attention or a recurrence, whose gradient passes through up to about 16 products.
/// Their roundings are independent, and so add up to four times that of one.
constexpr double ChainRounding(Precision precision) {
  return precision == Precision::kFloat32
             ? Rounding(precision)
             : 4 * Rounding(Precision::kTF32) +
                   (precision == Precision::kBF16 ? Rounding(precision) : 0);
}

/// For the losses of a short run, where kinks cannot be avoided. Rounding flips a few ReLUs and
/// maxima, each flip changes a gradient outright, and later steps carry that on. So this limit is
/// measured: over 12 seeds on the simulated GPU, runs in TF32 and bf16 part from the CPU's by at
/// most 0.007, and one whose products are 5% too large by 0.027. In float32 a flip is rare, and
/// the limit is that of the worst of those seeds.
constexpr double Drift(Precision precision) {
  return precision == Precision::kFloat32 ? 0.007 : 0.02;
}

}  // namespace singa::self_test
