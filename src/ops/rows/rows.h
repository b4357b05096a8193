// Kernels that work a row at a time are written once, for every back end. Such a kernel is a plain
// struct with `rows`, `width`, a rough `kCost` per element, and `operator()(row, loop)`.
//
// `loop` spreads a row over vector lanes or over a block's threads: `Each(n, f)` calls f(0) to
// f(n - 1) in any order, `Sum` and `Max` also combine the results, and `first()` is true for one
// thread. Index j always goes to the same thread, which therefore sees what it wrote there before.
#pragma once

#include <cmath>
#include <cstdint>

#include "core/host_device.h"
#include "core/random.h"
#include "singa/core/tensor.h"

namespace singa::ops {

/// Whether one thread has all of a row, and so can keep values for its indices in a local array.
template <typename Loop>
concept OnOneThread = Loop::kOnOneThread;

/// The elements of an optional tensor.
inline float* FloatsOf(const Tensor& x) { return x.defined() ? x.device_data() : nullptr; }

/// An optional float tensor of two or three axes, contiguous along the last.
struct Lines {
  float* data = nullptr;
  int64_t outer = 0, inner = 0;

  Lines() = default;
  explicit Lines(const Tensor& x)
      : data(FloatsOf(x)), outer(x.strides()[0]), inner(x.strides()[1]) {}

  SINGA_HOST_DEVICE float* At(int64_t i, int64_t j = 0) const {
    return data + i * outer + j * inner;
  }
};

/// Which positions of a batch of sequences are real. By default all are.
struct Padding {
  const float* values = nullptr;
  int64_t each = 1;  ///< 1 if the values are lengths. Otherwise each position has one: 0 if unreal.

  Padding() = default;
  explicit Padding(const Tensor& marks)
      : values(marks.device_data()), each(marks.size() / marks.shape()[0]) {}

  SINGA_HOST_DEVICE bool IsReal(int64_t sample, int64_t position) const {
    if (values == nullptr) return true;
    return each == 1 ? static_cast<float>(position) < values[sample]
                     : values[sample * each + position] != 0;
  }
};

/// Random numbers by a key, the step, and an element's place in the step's whole batch.
struct Noise {
  uint64_t key = 0;
  const int64_t* clock = nullptr;  ///< On the device, as in DropoutSpec.

  /// For one of the `each` elements of a sample of this batch.
  SINGA_HOST_DEVICE RandomBlock At(int64_t sample, int64_t each, int64_t element) const {
    return Philox(key, clock[0], (clock[1] + sample) * each + element);
  }
  /// Calls `visit(j, a random word)` for `count` elements of the whole batch, from `first` on. Four
  /// share a block, so a loop may have a faster way to draw them.
  template <typename Loop, typename Visit>
  SINGA_HOST_DEVICE void ForEachWord(Loop loop, int64_t first, int count,
                                     const Visit& visit) const {
    if constexpr (OnOneThread<Loop>) {
      loop.EachWord(key, clock[0], first, count, visit);
    } else {
      loop.Each(count, [&](int j) {
        const int64_t index = first + j;
        const RandomBlock block = Philox(key, clock[0], index / 4);
        const uint32_t even = (index & 2) == 0 ? block.a : block.c;
        const uint32_t odd = (index & 2) == 0 ? block.b : block.d;
        visit(j, (index & 1) == 0 ? even : odd);
      });
    }
  }
  /// In (0, 1).
  SINGA_HOST_DEVICE static float Unit(uint32_t word) {
    return (static_cast<float>(word >> 9) + 0.5F) * 0x1p-23F;
  }
};

}  // namespace singa::ops
