// A row is one sample. ops/kernels/cell.h says what each tensor holds.
#pragma once

#include "ops/kernels/cell.h"
#include "ops/kernels/math.h"

namespace singa::ops {

/// What both passes know.
struct CellRows {
  static constexpr int64_t kCost = 48;
  int64_t rows;
  int width;
  Cell cell;
  Padding padding;
  int64_t time;
  Lines gates, recurrent, hidden_before, hidden_after, memory_before, memory_after;
};

struct CellForwardRows : CellRows {
  Lines y;

  template <typename Loop>
  SINGA_HOST_DEVICE void operator()(int64_t row, Loop loop) const {
    const bool real = padding.IsReal(row, time);
    float* const h = hidden_after.At(row);
    if (!real) {
      loop.Each(width, [&](int j) { h[j] = hidden_before.At(row)[j]; });
      if (cell == Cell::kLstm)
        loop.Each(width, [&](int j) { memory_after.At(row)[j] = memory_before.At(row)[j]; });
    } else if (cell == Cell::kLstm) {
      Lstm(row, h, loop);
    } else if (cell == Cell::kGru) {
      Gru(row, h, loop);
    } else {
      const float* const a = gates.At(row);
      const float* const b = recurrent.At(row);
      if (cell == Cell::kTanh)
        loop.Each(width, [&](int j) { h[j] = HyperbolicTangent(a[j] + b[j]); });
      if (cell == Cell::kRelu)
        loop.Each(width, [&](int j) { h[j] = a[j] + b[j] < 0 ? 0 : a[j] + b[j]; });
    }
    if (y.data == nullptr) return;
    float* const out = y.At(row);
    if (real) {
      loop.Each(width, [&](int j) { out[j] = h[j]; });
    } else {
      loop.Each(width, [&](int j) { out[j] = 0; });
    }
  }

  template <typename Loop>
  SINGA_HOST_DEVICE float* SigmoidGate(int64_t row, int gate, Loop loop) const {
    float* const a = gates.At(row, gate);
    const float* const b = recurrent.At(row, gate);
    loop.Each(width, [&](int j) { a[j] = Logistic(a[j] + b[j]); });
    return a;
  }

  template <typename Loop>
  SINGA_HOST_DEVICE void Lstm(int64_t row, float* h, Loop loop) const {
    const float* const input = SigmoidGate(row, 0, loop);
    const float* const forget = SigmoidGate(row, 1, loop);
    const float* const output = SigmoidGate(row, 3, loop);
    float* const fresh = gates.At(row, 2);
    const float* const b = recurrent.At(row, 2);
    const float* const before = memory_before.At(row);
    float* const c = memory_after.At(row);
    loop.Each(width, [&](int j) {
      fresh[j] = HyperbolicTangent(fresh[j] + b[j]);
      c[j] = forget[j] * before[j] + input[j] * fresh[j];
    });
    loop.Each(width, [&](int j) { h[j] = output[j] * HyperbolicTangent(c[j]); });
  }

  template <typename Loop>
  SINGA_HOST_DEVICE void Gru(int64_t row, float* h, Loop loop) const {
    const float* const reset = SigmoidGate(row, 0, loop);
    const float* const keep = SigmoidGate(row, 1, loop);
    float* const fresh = gates.At(row, 2);
    const float* const b = recurrent.At(row, 2);
    const float* const before = hidden_before.At(row);
    float* const saved = memory_after.At(row);
    loop.Each(width, [&](int j) {
      saved[j] = b[j];
      fresh[j] = HyperbolicTangent(fresh[j] + reset[j] * b[j]);
      h[j] = fresh[j] + keep[j] * (before[j] - fresh[j]);
    });
  }
};

struct CellBackwardRows : CellRows {
  Lines dy, dhidden, dmemory;

  template <typename Loop>
  SINGA_HOST_DEVICE void operator()(int64_t row, Loop loop) const {
    if (!padding.IsReal(row, time)) {
      for (int gate = 0; gate < GatesOf(cell); ++gate) {
        loop.Each(width, [&](int j) { gates.At(row, gate)[j] = recurrent.At(row, gate)[j] = 0; });
      }
      return;
    }
    float* const dh = dhidden.At(row);
    if (dy.data != nullptr) {
      const float* const from_above = dy.At(row);
      loop.Each(width, [&](int j) { dh[j] += from_above[j]; });
    }
    if (cell == Cell::kLstm) {
      Lstm(row, dh, loop);
    } else if (cell == Cell::kGru) {
      Gru(row, dh, loop);
    } else {
      float* const a = gates.At(row);
      const float* const h = hidden_after.At(row);
      if (cell == Cell::kTanh) loop.Each(width, [&](int j) { a[j] = dh[j] * (1 - h[j] * h[j]); });
      if (cell == Cell::kRelu) loop.Each(width, [&](int j) { a[j] = h[j] > 0 ? dh[j] : 0; });
    }
    if (cell != Cell::kGru) loop.Each(width, [&](int j) { dh[j] = 0; });
  }

  template <typename Loop>
  SINGA_HOST_DEVICE void Lstm(int64_t row, const float* dh, Loop loop) const {
    float* const input = gates.At(row, 0);
    float* const forget = gates.At(row, 1);
    float* const fresh = gates.At(row, 2);
    float* const output = gates.At(row, 3);
    const float* const before = memory_before.At(row);
    const float* const c = memory_after.At(row);
    float* const dc = dmemory.At(row);
    loop.Each(width, [&](int j) {
      const float i = input[j];
      const float f = forget[j];
      const float g = fresh[j];
      const float o = output[j];
      const float squashed = HyperbolicTangent(c[j]);
      const float slope = dc[j] + dh[j] * o * (1 - squashed * squashed);
      input[j] = slope * g * i * (1 - i);
      forget[j] = slope * before[j] * f * (1 - f);
      fresh[j] = slope * i * (1 - g * g);
      output[j] = dh[j] * squashed * o * (1 - o);
      dc[j] = slope * f;
    });
  }

  template <typename Loop>
  SINGA_HOST_DEVICE void Gru(int64_t row, float* dh, Loop loop) const {
    float* const reset = gates.At(row, 0);
    float* const keep = gates.At(row, 1);
    float* const fresh = gates.At(row, 2);
    float* const b = recurrent.At(row);
    const int64_t apart = recurrent.inner;
    const float* const before = hidden_before.At(row);
    const float* const saved = memory_after.At(row);
    loop.Each(width, [&](int j) {
      const float r = reset[j];
      const float z = keep[j];
      const float n = fresh[j];
      const float slope = dh[j] * (1 - z) * (1 - n * n);
      b[j] = reset[j] = slope * saved[j] * r * (1 - r);
      b[apart + j] = keep[j] = dh[j] * (before[j] - n) * z * (1 - z);
      b[2 * apart + j] = slope * r;
      fresh[j] = slope;
      dh[j] *= z;
    });
  }
};

}  // namespace singa::ops
