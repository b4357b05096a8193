// Pooling of channels-last images. A thread has a few channels of one pixel of the result, so the
// backward pass gathers from the windows that cover its pixel, and no two threads add to one place.

#include <cmath>

#include "backend/cuda/cuda_backend.h"
#include "backend/cuda/kernels/elements.cuh"
#include "backend/cuda/kernels/kernel.cuh"
#include "backend/operands.h"

namespace singa::cuda {
namespace {

using Method = ops::PoolingSpec::Method;

struct Pixel {
  int64_t image, row, column, channel;
};

struct Images {
  int64_t size, channels, height, width;

  explicit Images(const Shape& shape)
      : size(shape.elements()), channels(shape[1]), height(shape[2]), width(shape[3]) {}

  __device__ Pixel At(int64_t offset) const {
    const int64_t cell = offset / channels;
    const int64_t line = cell / width;
    return {line / height, line % height, cell % width, offset % channels};
  }
  /// Of another place in the image and channels of `pixel`.
  __device__ int64_t Offset(const Pixel& pixel, int64_t row, int64_t column) const {
    return ((pixel.image * height + row) * width + column) * channels + pixel.channel;
  }
};

/// One window of the input.
struct Patch {
  WindowRange y, x;

  __device__ int Number(int64_t row, int64_t column) const {
    return static_cast<int>((row - y.begin) * (x.end - x.begin) + column - x.begin);
  }
};

struct Geometry {
  ops::Window window;
  Images input, output;
  Method method;

  __device__ Patch PatchAt(int64_t row, int64_t column) const {
    return {{window.y, input.height, row}, {window.x, input.width, column}};
  }
  /// The weight of each cell in the average.
  __device__ float Share(const Patch& patch) const {
    const auto& [y, x] = patch;
    return 1 / static_cast<float>(method == Method::kAverage
                                      ? y.padded * x.padded
                                      : (y.end - y.begin) * (x.end - x.begin));
  }
};

/// The windows along one axis that cover a cell.
__device__ StridedRange Covering(const ops::Sweep& sweep, int64_t windows, int64_t cell) {
  const int64_t reach = cell + sweep.pad;
  return {reach < sweep.kernel ? 0 : (reach - sweep.kernel) / sweep.stride + 1, 1,
          std::min(reach / sweep.stride + 1, windows)};
}

/// The number of each window's winning cell, if anybody will want it.
template <typename Index, int N>
struct alignas(sizeof(Index) * N) Winners {
  Index numbers[N];
};

template <typename Index, int N>
__global__ void PoolForward(Geometry g, Reals x, Reals y, void* saved) {
  const bool maximum = g.method == Method::kMax;
  for (const int64_t pack : GridRange(g.output.size / N)) {
    const Pixel pixel = g.output.At(pack * N);
    const Patch patch = g.PatchAt(pixel.row, pixel.column);
    auto result = Pack<float, N>::Of([&](int) { return maximum ? -INFINITY : 0.0F; });
    Winners<Index, N> winners{};
    for (int64_t row = patch.y.begin; row < patch.y.end; ++row) {
#pragma unroll 4
      for (int64_t column = patch.x.begin; column < patch.x.end; ++column) {
        const auto cell = x.Load<N>(g.input.Offset(pixel, row, column));
#pragma unroll
        for (int i = 0; i < N; ++i) {
          if (!maximum) {
            result.values[i] += cell[i];
          } else if (cell[i] > result[i] || std::isnan(cell[i])) {  // NaN must not get lost.
            result.values[i] = cell[i];
            winners.numbers[i] = static_cast<Index>(patch.Number(row, column));
          }
        }
      }
    }
    const float share = maximum ? 1 : g.Share(patch);
    y.Put<N>(pack * N, [&](int i) { return share * result[i]; });
    if (saved != nullptr) static_cast<Winners<Index, N>*>(saved)[pack] = winners;
  }
}

template <typename Index, int N>
__global__ void PoolBackward(Geometry g, Reals dy, Reals dx, const void* saved) {
  for (const int64_t pack : GridRange(g.input.size / N)) {
    const Pixel pixel = g.input.At(pack * N);
    Pack<float, N> sum{};
    for (const int64_t row : Covering(g.window.y, g.output.height, pixel.row)) {
      for (const int64_t column : Covering(g.window.x, g.output.width, pixel.column)) {
        const Patch patch = g.PatchAt(row, column);
        const int64_t offset = g.output.Offset(pixel, row, column);
        const auto grad = dy.Load<N>(offset);
        if (g.method == Method::kMax) {
          const auto winners = static_cast<const Winners<Index, N>*>(saved)[offset / N];
          const int number = patch.Number(pixel.row, pixel.column);
          sum = Pack<float, N>::Of(
              [&](int i) { return sum[i] + (winners.numbers[i] == number ? grad[i] : 0); });
        } else {
          const float share = g.Share(patch);
          sum = Pack<float, N>::Of([&](int i) { return sum[i] + share * grad[i]; });
        }
      }
    }
    dx.Put<N>(pack * N, [&](int i) { return sum[i]; });
  }
}

template <typename Index>
class CudaPooling final : public ops::PoolingPlan {
 public:
  CudaPooling(Queue& queue, const ops::PoolingSpec& spec)
      : queue_(queue),
        geometry_{spec.window, Images(spec.input), Images(spec.OutputShape()), spec.method},
        saves_(spec.backward && spec.method == Method::kMax) {}

  size_t saved_bytes() const override { return saves_ ? geometry_.output.size * sizeof(Index) : 0; }

  void Forward(const Tensor& x, const Tensor& y, const Workspace& workspace) override {
    WithPacks(x, y, [&]<int N>() {
      Launch(queue_, PoolForward<Index, N>, GridFor(queue_, y.size() / N), geometry_, Reals(x),
             Reals(y), saves_ ? workspace.saved.address() : nullptr);
    });
  }

  void Backward(const Tensor& dy, const Sink& dx, const Workspace& workspace) override {
    WithPacks(dy, dx.tensor, [&]<int N>() {
      Launch(queue_, PoolBackward<Index, N>, GridFor(queue_, dx.tensor.size() / N), geometry_,
             Reals(dy), Reals(dx), workspace.saved.address());
    });
  }

 private:
  /// Calls `launch.template operator()<N>()` with the widest packs that both tensors allow.
  template <typename Function>
  void WithPacks(const Tensor& a, const Tensor& b, const Function& launch) const {
    WithWidestPack(a.dtype(), launch, [&](int pack) {
      return geometry_.input.channels % pack == 0 && FitsPacks(a, pack) && FitsPacks(b, pack);
    });
  }

  Queue& queue_;
  Geometry geometry_;
  bool saves_;
};

}  // namespace

std::unique_ptr<ops::PoolingPlan> CudaBackend::PlanPooling(const ops::PoolingSpec& spec) {
  if (spec.window.y.kernel * spec.window.x.kernel <= 256) {
    return std::make_unique<CudaPooling<uint8_t>>(queue(), spec);
  }
  return std::make_unique<CudaPooling<int32_t>>(queue(), spec);
}

}  // namespace singa::cuda
