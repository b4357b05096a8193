#include "backend/cuda/cuda_backend.h"
#include "backend/cuda/kernels/column_sums.cuh"
#include "backend/loop_nest.h"

namespace singa::cuda {
namespace {

template <typename T, int N>
struct Elements {
  static constexpr int kPack = N;
  static constexpr int kSums = 1;
  const T* x;

  __device__ Pack<T, N> Load(int64_t at) const { return LoadPack<N>(x + at); }
  __device__ static void Add(const Pack<T, N>& values, float (&sums)[kSums][N]) {
#pragma unroll
    for (int i = 0; i < N; ++i) sums[0][i] += values[i];
  }
};

__global__ void AddBands(ChannelTiles tiles, int sums, const double* partials, int64_t bands,
                         ColumnSinks sinks) {
  const int64_t column = ChannelTiles::WarpChannel();
  if (column >= tiles.channels) return;
  for (int which = 0; which < sums; ++which) {
    const double total = tiles.Total(which, partials, bands);
    if (threadIdx.x % kWarp == 0) sinks.Put(which, column, total);
  }
}

}  // namespace

void FinishColumnSums(Queue& queue, const ChannelTiles& tiles, int sums, const double* partials,
                      int64_t bands, const ColumnSinks& sinks) {
  Launch(queue, AddBands, tiles.warp_grid(), tiles, sums, partials, bands, sinks);
}

bool CudaBackend::TrySum(const Tensor& x, const Sink& y) {
  const LoopNest nest(y.tensor, x, x);
  const Axis& columns = nest.axes[0];
  const Axis& rows = nest.axes[1];
  if (nest.rank != 2 || columns.y != 1 || columns.a != 1 || rows.y != 0 || rows.a != columns.size ||
      y.tensor.dtype() != DType::kFloat32) {
    return false;
  }
  const ChannelTiles tiles{rows.size, columns.size};
  const ColumnSinks sinks{ParamSink(y), ParamSink()};
  WithElementType(x.dtype(), [&]<typename T>() {
    if (columns.size % kFullPack<T> == 0 && FitsPacks(x, kFullPack<T>)) {
      SumColumns(queue(), partials(), tiles, Elements<T, kFullPack<T>>{ElementsOf<T>(x)}, sinks);
    } else {
      SumColumns(queue(), partials(), tiles, Elements<T, 1>{ElementsOf<T>(x)}, sinks);
    }
  });
  return true;
}

}  // namespace singa::cuda
