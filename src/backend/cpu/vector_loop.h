#pragma once

#include <cmath>

namespace singa::cpu {

/// The `loop` of ops/rows/rows.h, over vector lanes.
struct VectorLoop {
  static bool first() { return true; }

  template <typename Function>
  static void Each(int count, const Function& function) {
#pragma omp simd
    for (int j = 0; j < count; ++j) function(j);
  }

  template <typename Function>
  static float Sum(int count, const Function& function) {
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int j = 0; j < count; ++j) sum += function(j);
    return sum;
  }

  template <typename Function>
  static float Max(int count, const Function& function) {
    float most = -INFINITY;
#pragma omp simd reduction(max : most)
    for (int j = 0; j < count; ++j) {
      const float value = function(j);
      most = value > most ? value : most;
    }
    return most;
  }
};

}  // namespace singa::cpu
