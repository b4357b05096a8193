#pragma once

// Element-wise formulas, written once for every back end, which supplies the loops.
//
// A unary formula has `operator()(x)` and `Backward(v, dy)`, where v is the output if
// `kReadsOutput` and the input otherwise. Reading the output lets the forward pass work in place.

#include <numbers>
#include <variant>

#include "core/host_device.h"
#include "ops/math.h"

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
    return dy * (NormalCdf(x) + x * kPeak * Exp(-0.5F * x * x));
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

using UnaryFormula = std::variant<Relu, LeakyRelu, Sigmoid, ScaledTanh, Gelu, TanhGelu, Silu>;

struct Plus {
  SINGA_HOST_DEVICE float operator()(float a, float b) const { return a + b; }
};

struct Times {
  SINGA_HOST_DEVICE float operator()(float a, float b) const { return a * b; }
};

struct ScaledDifference {
  float scale = 1;
  SINGA_HOST_DEVICE float operator()(float a, float b) const { return scale * (a - b); }
};

struct HalfSquaredDifference {
  SINGA_HOST_DEVICE float operator()(float a, float b) const { return 0.5F * (a - b) * (a - b); }
};

using BinaryFormula = std::variant<Plus, Times, ScaledDifference, HalfSquaredDifference>;

}  // namespace singa::ops
