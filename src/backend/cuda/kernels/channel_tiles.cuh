#pragma once

// How threads cover a channels-last tensor, seen as [rows, channels], for work that is per channel.
// A thread keeps N channels, so that their coefficients and sums stay in its registers, and walks
// down the rows.

#include <algorithm>
#include <bit>

#include "backend/cuda/kernels/kernel.cuh"

namespace singa::cuda {

/// The kernels are limited to the registers that let this many blocks share a multiprocessor.
inline constexpr int kTilesPerMultiprocessor = 2;

struct ChannelTiles {
  /// Loads for this many rows are under way before the first is used. With so few threads, it takes
  /// that to keep the memory busy.
  static constexpr int kRowsInFlight = 4;

  int64_t rows, channels;

  /// For packs of `pack` channels. Its y is the number of bands, which share out the rows.
  Grid grid(const Queue& queue, int pack) const {
    const int64_t packs = CeilDivide(channels, pack);
    const unsigned across = std::bit_ceil(static_cast<unsigned>(std::min<int64_t>(packs, kWarp)));
    const unsigned down = kBlockThreads / across;
    const int64_t columns = CeilDivide(packs, across);
    const int64_t bands = std::min(CeilDivide(rows, down * kRowsInFlight),
                                   kTilesPerMultiprocessor * queue.multiprocessors() / columns);
    return {{static_cast<unsigned>(columns), static_cast<unsigned>(std::max<int64_t>(bands, 1))},
            {across, down}};
  }

  /// The same with only one band, if narrower blocks leave each thread few enough rows. A sum then
  /// needs no second kernel.
  Grid short_grid(const Queue& queue, int pack) const {
    const Grid usual = grid(queue, pack);
    for (unsigned across = usual.threads.x; across >= std::min(usual.threads.x, 2U); across /= 2) {
      const unsigned down = kBlockThreads / across;
      if (rows > int64_t{4} * kRowsInFlight * down) continue;
      return {static_cast<unsigned>(CeilDivide(channels, int64_t{pack} * across)), {across, down}};
    }
    return usual;
  }

  /// The first of this thread's channels. It may be beyond the last.
  template <int N>
  __device__ static int64_t Channel() {
    return (int64_t{blockIdx.x} * blockDim.x + threadIdx.x) * N;
  }

  /// Calls `use(offset, load(offset))` for this thread's packs. A second pass goes `Upwards`, to
  /// start with the rows that the first has left in the cache.
  template <int N, bool Upwards = false, typename Load, typename Use>
  __device__ void ForEachPack(const Load& load, const Use& use) const {
    const int64_t step = int64_t{gridDim.y} * blockDim.y * channels;
    const int64_t first = (int64_t{blockIdx.y} * blockDim.y + threadIdx.y) * channels;
    const int64_t size = rows * channels;
    const auto at = [&](int64_t row) {
      return (Upwards ? size - channels - row : row) + Channel<N>();
    };
    for (const int64_t offset : StridedRange{first, kRowsInFlight * step, size}) {
      decltype(load(offset)) loaded[kRowsInFlight]{};
#pragma unroll
      for (int k = 0; k < kRowsInFlight; ++k) {
        if (offset + k * step < size) loaded[k] = load(at(offset + k * step));
      }
#pragma unroll
      for (int k = 0; k < kRowsInFlight; ++k) {
        if (offset + k * step < size) use(at(offset + k * step), loaded[k]);
      }
    }
  }

  /// Adds up the K sums per channel of all the threads of a block, and calls `put(k, channel, sum)`
  /// for each. Every thread must call it.
  template <int K, int N, typename Put>
  __device__ void ReduceSums(const float (&sums)[K][N], const Put& put) const {
    // With this pitch, the threads of a warp read from different banks below.
    __shared__ float shared[K * N * (kBlockThreads + kWarp)];
    const unsigned pitch = kBlockThreads + blockDim.x;
    const unsigned thread = threadIdx.y * blockDim.x + threadIdx.x;
#pragma unroll
    for (int i = 0; i < K * N; ++i) shared[i * pitch + thread] = sums[i / N][i % N];
    __syncthreads();
    for (unsigned item = thread; item < K * N * blockDim.x; item += kBlockThreads) {
      const unsigned i = item / blockDim.x;
      const unsigned column = item % blockDim.x;
      const int64_t channel = (int64_t{blockIdx.x} * blockDim.x + column) * N + i % N;
      if (channel >= channels) continue;
      // A block has a multiple of 8 rows. Adding those as floats shortens the chain of doubles.
      double sum = 0;
      for (unsigned row = 0; row < blockDim.y; row += 8) {
        float part = 0;
#pragma unroll
        for (int k = 0; k < 8; ++k) part += shared[i * pitch + (row + k) * blockDim.x + column];
        sum += part;
      }
      put(i / N, channel, sum);
    }
  }

  /// The same into `partials` [K, channels, bands].
  template <int K, int N>
  __device__ void LeaveSums(const float (&sums)[K][N], double* partials) const {
    ReduceSums(sums, [&](unsigned k, int64_t channel, double sum) {
      partials[(k * channels + channel) * gridDim.y + blockIdx.y] = sum;
    });
  }

  // The kernels between two passes have a warp for each channel.

  Grid warp_grid() const {
    return {static_cast<unsigned>(CeilDivide(channels * kWarp, kBlockThreads)), kBlockThreads};
  }
  __device__ static int64_t WarpChannel() {
    return (int64_t{blockIdx.x} * blockDim.x + threadIdx.x) / kWarp;
  }
  /// The first or the second sum of the warp's channel.
  __device__ double Total(int which, const double* partials, int64_t bands) const {
    double sum = 0;
    for (const int64_t band : StridedRange{threadIdx.x % kWarp, kWarp, bands}) {
      sum += partials[(which * channels + WarpChannel()) * bands + band];
    }
    return WarpReduce(sum);
  }
};

}  // namespace singa::cuda
