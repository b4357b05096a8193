#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

#include "backend/cpu/philox.h"
#include "backend/cpu/vector.h"

namespace singa::cpu {

/// The `loop` of ops/rows/rows.h, over vector lanes.
struct VectorLoop {
  static constexpr bool kOnOneThread = true;
  InstructionSet set;

  static bool first() { return true; }

  template <typename Function>
  static void Each(int count, const Function& function) {
#pragma omp simd
    for (int j = 0; j < count; ++j) function(j);
  }

  template <typename Function>
  static float Sum(int count, const Function& function) {
    return Reduce(count, function, 0, std::plus());
  }

  template <typename Function>
  static float Max(int count, const Function& function) {
    return Reduce(count, function, -INFINITY,
                  [](const auto& most, const auto& x) { return x > most ? x : most; });
  }

  /// See Noise::ForEachWord.
  template <typename Function>
  void EachWord(uint64_t key, uint64_t step, int64_t first, int count,
                const Function& function) const {
    constexpr int kAtOnce = 512;
    std::array<uint32_t, kAtOnce + 4 * kSpareBlocks> words;
    for (int done = 0; done < count;) {
      const auto skipped = static_cast<int>((first + done) % 4);
      const int run = std::min(kAtOnce - skipped, count - done);
      DrawBlocks(set, key, step, (first + done) / 4, (skipped + run + 3) / 4, words.data());
      Each(run, [&](int j) { function(done + j, words[skipped + j]); });
      done += run;
    }
  }

  /// OpenMP's reductions combine their lanes one by one, which takes longer than a short row does.
  static float Reduce(int count, const auto& function, float start, const auto& combine) {
    std::array<float, kLine> lanes;
    lanes.fill(start);
    int first = 0;
    const auto take = [&](int size) {
#pragma omp simd
      for (int j = 0; j < size; ++j) lanes[j] = combine(lanes[j], function(first + j));
      first += size;
    };
    while (first + kLine <= count) take(kLine);
    if (first + kLanes <= count) take(kLanes);
    float result = Fold(combine(Load(lanes.data()), Load(&lanes[kLanes])), combine)[0];
    for (; first < count; ++first) result = combine(result, function(first));
    return result;
  }
};

}  // namespace singa::cpu
