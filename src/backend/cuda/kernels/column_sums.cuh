#pragma once

// Sums down the columns of a matrix, as the gradients of biases and of a norm's weights need.
//
// `Terms` says what is summed. It has `kPack` columns for each thread, `kSums` of 1 or 2,
// `Load(offset)`, and `Add(loaded, sums)`, which adds what was loaded to a float [kSums][kPack].

#include "backend/cuda/kernels/channel_tiles.cuh"
#include "backend/cuda/kernels/elements.cuh"

namespace singa::cuda {

struct ColumnSinks {
  ParamSink first, second;

  __device__ void Put(unsigned which, int64_t column, double sum) const {
    which == 0 ? first.Put(column, sum) : second.Put(column, sum);
  }
};

template <typename Terms>
__global__ void __launch_bounds__(kBlockThreads, kTilesPerMultiprocessor)
    SumBands(ChannelTiles tiles, Terms terms, ColumnSinks sinks, double* partials) {
  float sums[Terms::kSums][Terms::kPack]{};
  if (ChannelTiles::Channel<Terms::kPack>() < tiles.channels) {
    tiles.ForEachPack<Terms::kPack>([&](int64_t at) { return terms.Load(at); },
                                    [&](int64_t, const auto& loaded) { Terms::Add(loaded, sums); });
  }
  if (gridDim.y > 1) {
    tiles.LeaveSums(sums, partials);
    return;
  }
  tiles.ReduceSums(
      sums, [&](unsigned which, int64_t column, double sum) { sinks.Put(which, column, sum); });
}

/// Adds up the bands of `partials` [sums, columns, bands].
void FinishColumnSums(Queue& queue, const ChannelTiles& tiles, int sums, const double* partials,
                      int64_t bands, const ColumnSinks& sinks);

/// `partials` is the context's scratch.
template <typename Terms>
void SumColumns(Queue& queue, double* partials, const ChannelTiles& tiles, const Terms& terms,
                const ColumnSinks& sinks) {
  const Grid grid = tiles.short_grid(queue, Terms::kPack);
  const Queue::Turn turn(queue);
  Launch(queue, SumBands<Terms>, grid, tiles, terms, sinks, partials);
  if (grid.blocks.y > 1)
    FinishColumnSums(queue, tiles, Terms::kSums, partials, grid.blocks.y, sinks);
}

}  // namespace singa::cuda
