#pragma once

// Element-wise formulas, written once for every back end, which supplies the loops.
//
// A unary formula has `operator()(x)` and `Backward(v, dy)`, where v is the output if
// `kReadsOutput` and the input otherwise. Reading the output lets the forward pass work in place.

#include <limits>
#include <numbers>
#include <variant>

#include "core/host_device.h"
#include "ops/kernels/math.h"

namespace singa::ops {

struct Relu {
  static constexpr bool kReadsOutput = true;
  // Written so that NaN stays NaN, and a diverged run is noticed.
  SINGA_HOST_DEVICE float operator()(float x) const { return x < 0 ? 0 : x; }
  SINGA_HOST_DEVICE static float Backward(float y, float dy) { return y > 0 ? dy : 0; }
};

struct LeakyRelu {
  static constexpr bool kReadsOutput = true;
  float slope;  ///< Not negative, so that the output has the sign of the input.
  SINGA_HOST_DEVICE float operator()(float x) const { return x < 0 ? slope * x : x; }
  SINGA_HOST_DEVICE float Backward(float y, float dy) const { return y > 0 ? dy : slope * dy; }
};

struct Sigmoid {
  static constexpr bool kReadsOutput = true;
  SINGA_HOST_DEVICE float operator()(float x) const { return Logistic(x); }
  SINGA_HOST_DEVICE static float Backward(float y, float dy) { return dy * y * (1 - y); }
};

/// outer * tanh(inner * x)
struct ScaledTanh {
  static constexpr bool kReadsOutput = true;
  float outer = 1;
  float inner = 1;
  SINGA_HOST_DEVICE float operator()(float x) const { return outer * HyperbolicTangent(inner * x); }
  SINGA_HOST_DEVICE float Backward(float y, float dy) const {
    return dy * inner * (outer - y * y / outer);
  }
};

struct Gelu {
  static constexpr bool kReadsOutput = false;
  SINGA_HOST_DEVICE float operator()(float x) const { return x * NormalCdf(x); }
  SINGA_HOST_DEVICE static float Backward(float x, float dy) {
    constexpr float kPeak = std::numbers::inv_sqrtpi_v<float> / std::numbers::sqrt2_v<float>;
    return dy * (NormalCdf(x) + x * kPeak * QuickExp(-0.5F * x * x));
  }
};

/// x (1 + tanh(u)) / 2, which is x sigmoid(2u), for u = sqrt(2 / pi) (x + 0.044715 x^3).
struct TanhGelu {
  static constexpr bool kReadsOutput = false;
  static constexpr float kLinear =
      2 * std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
  static constexpr float kCubic = 0.044715F * kLinear;
  SINGA_HOST_DEVICE static float Gate(float x) { return Logistic(x * (kLinear + kCubic * x * x)); }
  SINGA_HOST_DEVICE float operator()(float x) const { return x * Gate(x); }
  SINGA_HOST_DEVICE static float Backward(float x, float dy) {
    const float gate = Gate(x);
    return dy * gate * (1 + x * (1 - gate) * (kLinear + 3 * kCubic * x * x));
  }
};

struct Silu {
  static constexpr bool kReadsOutput = false;
  SINGA_HOST_DEVICE float operator()(float x) const { return x * Logistic(x); }
  SINGA_HOST_DEVICE static float Backward(float x, float dy) {
    const float gate = Logistic(x);
    return dy * gate * (1 + x * (1 - gate));
  }
};

/// x / 6 + 1 / 2, kept from 0 to 1.
struct HardSigmoid {
  static constexpr bool kReadsOutput = true;
  SINGA_HOST_DEVICE float operator()(float x) const {
    const float line = x * (1.0F / 6) + 0.5F;
    const float capped = line > 1 ? 1 : line;
    return capped < 0 ? 0 : capped;
  }
  SINGA_HOST_DEVICE static float Backward(float y, float dy) {
    const float below_one = y < 1 ? dy * (1.0F / 6) : 0;
    return y > 0 ? below_one : 0;
  }
};

struct HardSwish {
  static constexpr bool kReadsOutput = false;
  SINGA_HOST_DEVICE float operator()(float x) const { return x * HardSigmoid{}(x); }
  SINGA_HOST_DEVICE static float Backward(float x, float dy) {
    const float slope = x < 3 ? x * (1.0F / 3) + 0.5F : 1;
    return x > -3 ? dy * slope : 0;
  }
};

struct Softplus {
  static constexpr bool kReadsOutput = false;
  SINGA_HOST_DEVICE float operator()(float x) const {
    // log(1 + t), with what rounding took from 1 + t given back.
    const float t = Exp(-std::fabs(x));
    const float sum = 1 + t;
    return (x > 0 ? x : 0) + Log(sum) + (t - (sum - 1)) / sum;
  }
  SINGA_HOST_DEVICE static float Backward(float x, float dy) { return dy * Logistic(x); }
};

struct Abs {
  static constexpr bool kReadsOutput = false;
  SINGA_HOST_DEVICE float operator()(float x) const { return std::fabs(x); }
  SINGA_HOST_DEVICE static float Backward(float x, float dy) {
    return x == 0 ? 0 : std::copysign(1.0F, x) * dy;
  }
};

struct RoundedDown {
  static constexpr bool kReadsOutput = true;
  SINGA_HOST_DEVICE float operator()(float x) const { return std::floor(x); }
  SINGA_HOST_DEVICE static float Backward(float /*y*/, float /*dy*/) { return 0; }
};

/// To the nearest whole number, and at a tie to the even one.
struct Rounded {
  static constexpr bool kReadsOutput = true;
  SINGA_HOST_DEVICE float operator()(float x) const { return std::rint(x); }
  SINGA_HOST_DEVICE static float Backward(float /*y*/, float /*dy*/) { return 0; }
};

struct Clipped {
  static constexpr bool kReadsOutput = true;
  float low, high;
  SINGA_HOST_DEVICE float operator()(float x) const { return Clamped(x, low, high); }
  SINGA_HOST_DEVICE float Backward(float y, float dy) const {
    const float below_high = y < high ? dy : 0;
    return y > low ? below_high : 0;
  }
};

struct ErrorFunction {
  static constexpr bool kReadsOutput = false;
  SINGA_HOST_DEVICE float operator()(float x) const { return std::erf(x); }
  SINGA_HOST_DEVICE static float Backward(float x, float dy) {
    return dy * 2 * std::numbers::inv_sqrtpi_v<float> * Exp(-x * x);
  }
};

struct ArcTangent {
  static constexpr bool kReadsOutput = false;
  SINGA_HOST_DEVICE float operator()(float x) const { return std::atan(x); }
  SINGA_HOST_DEVICE static float Backward(float x, float dy) { return dy / (1 + x * x); }
};

struct SquareRoot {
  static constexpr bool kReadsOutput = true;
  SINGA_HOST_DEVICE float operator()(float x) const { return std::sqrt(x); }
  SINGA_HOST_DEVICE static float Backward(float y, float dy) { return dy / (2 * y); }
};

struct Exponential {
  static constexpr bool kReadsOutput = true;
  SINGA_HOST_DEVICE float operator()(float x) const { return Exp(x); }
  SINGA_HOST_DEVICE static float Backward(float y, float dy) { return dy * y; }
};

struct Logarithm {
  static constexpr bool kReadsOutput = false;
  SINGA_HOST_DEVICE float operator()(float x) const {
    const float at_or_below_zero = x < 0 ? NAN : -INFINITY;
    return x < std::numeric_limits<float>::min() ? at_or_below_zero : Log(x);
  }
  SINGA_HOST_DEVICE static float Backward(float x, float dy) { return dy / x; }
};

/// The sine, or with a lead of a quarter turn the cosine.
struct Sinusoid {
  static constexpr bool kReadsOutput = false;
  float lead = 0;
  SINGA_HOST_DEVICE double Turns(float x) const { return x * (std::numbers::inv_pi / 2) + lead; }
  SINGA_HOST_DEVICE float operator()(float x) const { return SineOfTurns(Turns(x)); }
  SINGA_HOST_DEVICE float Backward(float x, float dy) const {
    return dy * SineOfTurns(Turns(x) + 0.25);
  }
};

/// A formula's Backward. Where no gradient arrives none goes on, even if the slope is not finite.
template <typename Formula>
struct BackwardOf {
  Formula formula;
  SINGA_HOST_DEVICE float operator()(float value, float dy) const {
    const float dx = formula.Backward(value, dy);
    return dy == 0 ? 0 : dx;
  }
};

using UnaryFormula =
    std::variant<Relu, LeakyRelu, Sigmoid, ScaledTanh, Gelu, TanhGelu, Silu, HardSigmoid, HardSwish,
                 Softplus, Abs, RoundedDown, Rounded, Clipped, ErrorFunction, ArcTangent,
                 SquareRoot, Exponential, Logarithm, Sinusoid>;

struct Plus {
  SINGA_HOST_DEVICE float operator()(float a, float b) const { return a + b; }
};

struct Times {
  SINGA_HOST_DEVICE float operator()(float a, float b) const { return a * b; }
};

/// A gradient times a slope. Where no gradient arrives none goes on, even if the slope is not
/// finite.
struct ChainRule {
  float scale = 1;
  SINGA_HOST_DEVICE float operator()(float a, float b) const { return a == 0 ? 0 : scale * a * b; }
};

struct ScaledDifference {
  float scale = 1;
  SINGA_HOST_DEVICE float operator()(float a, float b) const { return scale * (a - b); }
};

struct HalfSquaredDifference {
  SINGA_HOST_DEVICE float operator()(float a, float b) const { return 0.5F * (a - b) * (a - b); }
};

struct SquaredDifference {
  SINGA_HOST_DEVICE float operator()(float a, float b) const { return (a - b) * (a - b); }
};

struct AbsoluteDifference {
  SINGA_HOST_DEVICE float operator()(float a, float b) const { return std::fabs(a - b); }
};

/// Half the squared difference up to `delta`, and from there on a straight line.
struct HuberError {
  float delta = 1;
  SINGA_HOST_DEVICE float operator()(float a, float b) const {
    const float distance = std::fabs(a - b);
    const float near = distance > delta ? delta : distance;
    return near * (distance - 0.5F * near);
  }
};

/// The derivative of HuberError by a, times `scale`.
struct HuberSlope {
  float delta = 1;
  float scale = 1;
  SINGA_HOST_DEVICE float operator()(float a, float b) const {
    const float capped = a - b > delta ? delta : a - b;
    return scale * (capped < -delta ? -delta : capped);
  }
};

/// The cross-entropy of sigmoid(a) against the probability b, in a form that cannot overflow.
struct LogisticError {
  SINGA_HOST_DEVICE float operator()(float a, float b) const {
    return a * (a > 0 ? 1 - b : -b) + Softplus{}(-std::fabs(a));
  }
};

/// The derivative of LogisticError by a, times `scale`.
struct LogisticSlope {
  float scale = 1;
  SINGA_HOST_DEVICE float operator()(float a, float b) const { return scale * (Logistic(a) - b); }
};

/// 1 if sigmoid(a) and b are on one side of 0.5, which counts as above, and otherwise 0.
struct LogisticHit {
  SINGA_HOST_DEVICE float operator()(float a, float b) const {
    return (b >= 0.5F ? a >= 0 : a < 0) ? 1.0F : 0.0F;
  }
};

struct Div {
  SINGA_HOST_DEVICE float operator()(float a, float b) const { return a / b; }
};

struct Power {
  SINGA_HOST_DEVICE float operator()(float a, float b) const { return std::pow(a, b); }
};

/// The derivative of Power by its base.
struct PowerSlope {
  SINGA_HOST_DEVICE float operator()(float a, float b) const {
    return b == 0 ? 0 : b * std::pow(a, b - 1);
  }
};

/// The larger or the smaller, unless one is NaN.
struct Bound {
  bool larger;
  SINGA_HOST_DEVICE float operator()(float a, float b) const {
    return std::isnan(a) || (larger ? a > b : a < b) ? a : b;
  }
};

/// One of four numbers, by how a relates to b.
struct Comparison {
  float less = 0, equal = 0, greater = 0, unordered = 0;
  SINGA_HOST_DEVICE float operator()(float a, float b) const {
    const float not_less = a > b ? greater : unordered;
    const float unequal = a < b ? less : not_less;
    return a == b ? equal : unequal;
  }
};

/// b where a's truth is `where`, and otherwise 0.
struct Masked {
  bool where = true;
  SINGA_HOST_DEVICE float operator()(float a, float b) const { return (a != 0) == where ? b : 0; }
};

/// What is left of a after dividing it by b, with the sign of a.
struct Remainder {
  SINGA_HOST_DEVICE float operator()(float a, float b) const { return std::fmod(a, b); }
};

using BinaryFormula =
    std::variant<Plus, Times, ChainRule, ScaledDifference, HalfSquaredDifference, SquaredDifference,
                 AbsoluteDifference, HuberError, HuberSlope, LogisticError, LogisticSlope,
                 LogisticHit, Div, Power, PowerSlope, Bound, Comparison, Masked, Remainder>;

}  // namespace singa::ops
