#pragma once

// The transforms of Winograd's F(4x4, 3x3) and F(2x2, 5x5), on a vector of channels at a time.
//
// Along one axis, correlating 6 values d with r taps g gives the m = 7 - r outputs
//
//   Collect<m>(Sharding(d) * Evaluate<r>(g) * kWeights)
//
// in 6 multiplications. The taps' gradient is the same with dy for g, and with m and r exchanged.
// Evaluate takes a polynomial to its values at 0, +-a, +-b and infinity, and Collect is its
// transpose. With the usual a = 1 and b = 2, the error is about three times that of these points.

#include <array>

namespace singa::cpu::winograd {

inline constexpr int kPoints = 6;
inline constexpr int kPlanes = kPoints * kPoints;

inline constexpr float kA = 0.625F;
inline constexpr float kB = 1.5F;
inline constexpr float kA2 = kA * kA;
inline constexpr float kB2 = kB * kB;

/// For each point, the reciprocal of the product of its distances from the other finite ones.
inline constexpr std::array<float, kPoints> kWeights = {1 / (kA2 * kB2),
                                                        1 / (2 * kA2 * (kA2 - kB2)),
                                                        1 / (2 * kA2 * (kA2 - kB2)),
                                                        1 / (2 * kB2 * (kB2 - kA2)),
                                                        1 / (2 * kB2 * (kB2 - kA2)),
                                                        1};

constexpr float Power(float x, int exponent) {
  float power = 1;
  for (int i = 0; i < exponent; ++i) power *= x;
  return power;
}

struct Sharding {
  static constexpr int kIn = kPoints;
  static constexpr int kOut = kPoints;

  template <typename V>
  std::array<V, kOut> operator()(const std::array<V, kIn>& d) const {
    const V even_a = d[4] - kB2 * d[2];
    const V odd_a = d[3] - kB2 * d[1];
    const V even_b = d[4] - kA2 * d[2];
    const V odd_b = d[3] - kA2 * d[1];
    return {d[4] - (kA2 + kB2) * d[2] + kA2 * kB2 * d[0],
            even_a + kA * odd_a,
            even_a - kA * odd_a,
            even_b + kB * odd_b,
            even_b - kB * odd_b,
            d[5] - (kA2 + kB2) * d[3] + kA2 * kB2 * d[1]};
  }
};

template <int kTerms>
struct Evaluate {
  static constexpr int kIn = kTerms;
  static constexpr int kOut = kPoints;

  template <typename V>
  std::array<V, kOut> operator()(const std::array<V, kIn>& g) const {
    const auto at = [&](float point, int first) {
      V sum = g[first];
#pragma GCC unroll 2
      for (int i = first + 2; i < kTerms; i += 2) sum += Power(point, i - first) * g[i];
      return sum;
    };
    return {g[0],
            at(kA, 0) + kA * at(kA, 1),
            at(kA, 0) - kA * at(kA, 1),
            at(kB, 0) + kB * at(kB, 1),
            at(kB, 0) - kB * at(kB, 1),
            g[kTerms - 1]};
  }
};

template <int kTerms>
struct Collect {
  static constexpr int kIn = kPoints;
  static constexpr int kOut = kTerms;

  template <typename V>
  std::array<V, kOut> operator()(const std::array<V, kIn>& v) const {
    const std::array<V, 2> of_a = {v[1] + v[2], v[1] - v[2]};
    const std::array<V, 2> of_b = {v[3] + v[4], v[3] - v[4]};
    std::array<V, kOut> y;
#pragma GCC unroll 5
    for (int i = 0; i < kTerms; ++i) y[i] = Power(kA, i) * of_a[i % 2] + Power(kB, i) * of_b[i % 2];
    y.front() += v.front();
    y.back() += v.back();
    return y;
  }
};

/// Applies a transform along both axes of a square: `read(i, j)` gives it, and `write(i, j, value)`
/// takes the result.
template <typename Transform, typename Read, typename Write>
void TransformSquare(const Read& read, const Write& write) {
  using V = decltype(read(0, 0));
  std::array<std::array<V, Transform::kIn>, Transform::kOut> half;
#pragma GCC unroll 6
  for (int j = 0; j < Transform::kIn; ++j) {
    std::array<V, Transform::kIn> column;
#pragma GCC unroll 6
    for (int i = 0; i < Transform::kIn; ++i) column[i] = read(i, j);
    const std::array<V, Transform::kOut> result = Transform()(column);
#pragma GCC unroll 6
    for (int i = 0; i < Transform::kOut; ++i) half[i][j] = result[i];
  }
#pragma GCC unroll 6
  for (int i = 0; i < Transform::kOut; ++i) {
    const std::array<V, Transform::kOut> result = Transform()(half[i]);
#pragma GCC unroll 6
    for (int j = 0; j < Transform::kOut; ++j) write(i, j, result[j]);
  }
}

}  // namespace singa::cpu::winograd
