#pragma once

#include <algorithm>
#include <array>

#include "ops/kernels/formulas.h"
#include "ops/rows/rows.h"

namespace singa::ops {

/// Turns features j and j + half of each head of a token by its position times frequency j.
template <typename Element>
struct RopeRows {
  static constexpr int64_t kCost = 8;
  int64_t rows;
  int width, half;
  int64_t length, first;   ///< Row r is at position first + r % length, unless there are these:
  const float* positions;  ///< One for each row.
  float sign;              ///< -1 turns back.
  bool adds;
  const Element* x;
  const float* frequencies;
  Element* y;  ///< May be x.

  template <typename Loop>
  SINGA_HOST_DEVICE void operator()(int64_t row, Loop loop) const {
    const float position =
        positions != nullptr ? positions[row] : static_cast<float>(first + row % length);
    const Element* const in = x + row * width;
    Element* const out = y + row * width;
    const auto sine_of = [&](int j) { return sign * Sinusoid{}(position * frequencies[j]); };
    const auto cosine_of = [&](int j) { return Sinusoid{0.25F}(position * frequencies[j]); };
    const auto turn = [&](int at, float sine, float cosine, bool add) {
      const float a = in[at] * cosine - in[at + half] * sine;
      const float b = in[at + half] * cosine + in[at] * sine;
      out[at] = add ? out[at] + a : a;
      out[at + half] = add ? out[at + half] + b : b;
    };
    if constexpr (OnOneThread<Loop>) {
      // A loop over the heads would keep the one around it from being vectorised.
      constexpr int kRun = 64;
      std::array<float, kRun> sines, cosines;
      for (int done = 0; done < half; done += kRun) {
        const int run = std::min(kRun, half - done);
        loop.Each(run, [&](int j) {
          sines[j] = sine_of(done + j);
          cosines[j] = cosine_of(done + j);
        });
        for (int at = done; at < width; at += 2 * half) {
          adds ? loop.Each(run, [&](int j) { turn(at + j, sines[j], cosines[j], true); })
               : loop.Each(run, [&](int j) { turn(at + j, sines[j], cosines[j], false); });
        }
      }
    } else {
      loop.Each(half, [&](int j) {
        const float sine = sine_of(j);
        const float cosine = cosine_of(j);
        for (int at = j; at < width; at += 2 * half) turn(at, sine, cosine, adds);
      });
    }
  }
};

}  // namespace singa::ops
