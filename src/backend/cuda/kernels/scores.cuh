#pragma once

// Rows of class scores, of which a block takes one at a time.

#include <cfloat>
#include <cmath>

#include "backend/cuda/kernels/elements.cuh"
#include "backend/cuda/kernels/kernel.cuh"
#include "ops/kernels/math.h"

namespace singa::cuda {

template <typename T>
struct Scores {
  static constexpr int kPack = kFullPack<T>;

  const T* values;
  int64_t rows, size, pitch;
  bool packed;

  /// `result` is a tensor of the same shape and pitch that is written pack by pack, if there is
  /// one.
  explicit Scores(const Tensor& x, const Tensor& result = {})
      : values(ElementsOf<T>(x)),
        rows(x.shape()[0]),
        size(x.shape()[1]),
        pitch(rows > 1 ? x.strides()[0] : size),
        packed(FitsPacks(x, kPack) && FitsPacks(result, kPack)) {}

  Grid grid(const Queue& queue) const {
    return {static_cast<unsigned>(std::min(rows, MaxBlocks(queue))),
            GridFor(queue, CeilDivide(size, kPack)).threads};
  }

  __device__ float At(int64_t row, int64_t j) const {
    return LoadPack<1>(values + row * pitch + j)[0];
  }

  /// Calls `use(j, pack)` for this thread's share of a row. A row may start and end anywhere, so
  /// the packs at its two ends have one element.
  template <typename Use>
  __device__ void ForEachPack(int64_t row, const Use& use) const {
    const T* const x = values + row * pitch;
    const int64_t head = packed ? std::min(size, -(row * pitch) & (kPack - 1)) : size;
    const int64_t tail = head + (size - head) / kPack * kPack;
    for (const int64_t k : BlockRange(head + size - tail)) {
      const int64_t j = k < head ? k : tail + k - head;
      use(j, LoadPack<1>(x + j));
    }
    const int64_t step = int64_t{blockDim.x} * kPack;
    for (const int64_t j : StridedRange{head + int64_t{threadIdx.x} * kPack, 2 * step, tail}) {
      // Both loads are under way before the first is used.
      const auto first = LoadPack<kPack>(x + j);
      const auto second = LoadPack<kPack>(x + (j + step < tail ? j + step : j));
      use(j, first);
      if (j + step < tail) use(j + step, second);
    }
  }
};

/// Finds a row's largest score, and the sum of the exponentials of the scores less that, in one
/// pass. A NaN passes by the maximum, and then spoils the sum.
struct Normalizer {
  float top = -FLT_MAX;
  float sum = 0;

  template <typename T, int N>
  __device__ void Add(const Pack<T, N>& scores) {
    float most = top;
#pragma unroll
    for (int i = 0; i < N; ++i) most = std::fmax(most, scores[i]);
    Raise(most);
#pragma unroll
    for (int i = 0; i < N; ++i) sum += ops::QuickExp(scores[i] - top);
  }

  /// Every thread of the block calls this, and then has the whole row's.
  __device__ void Reduce() {
    Raise(BlockReduce(top, [](float a, float b) { return std::fmax(a, b); }));
    sum = BlockReduce(sum);
  }

  __device__ void Raise(float most) {
    sum *= ops::QuickExp(top - most);
    top = most;
  }
};

}  // namespace singa::cuda
