// Layer norm and RMS norm. A warp takes a row, which its later passes find in the cache.

#include <cmath>

#include "backend/cuda/cuda_backend.h"
#include "backend/cuda/kernels/column_sums.cuh"

namespace singa::cuda {
namespace {

struct Norm {
  int64_t rows, width;
  bool centred;
  float epsilon;
  const float *weight, *bias;
  float* moments;

  Norm(const ops::LayerNorm& norm, const Tensor& x)
      : rows(x.shape()[0]),
        width(x.shape()[1]),
        centred(norm.centred),
        epsilon(norm.epsilon),
        weight(norm.weight.device_data()),
        bias(ElementsOf<float>(norm.bias)),
        moments(norm.moments.device_data()) {}

  /// The rows of this thread's warp.
  __device__ StridedRange OwnRows() const {
    const StridedRange threads = GridRange(0);
    return {threads.first / kWarp, threads.step / kWarp, rows};
  }
  /// The first column of each of this thread's packs.
  __device__ StridedRange OwnColumns(int pack) const {
    return {int64_t{threadIdx.x % kWarp} * pack, int64_t{kWarp} * pack, width};
  }
  __device__ float MeanOfWarp(float sum) const {
    return WarpReduce(sum) / static_cast<float>(width);
  }
};

template <typename T, int N>
__global__ void NormalizeRows(Norm norm, const T* x, T* y) {
  for (const int64_t row : norm.OwnRows()) {
    const T* const in = x + row * norm.width;
    const auto mean_of = [&](const auto& term) {
      float sum = 0;
      for (const int64_t j : norm.OwnColumns(N)) {
        const auto values = LoadPack<N>(in + j);
#pragma unroll
        for (int i = 0; i < N; ++i) sum += term(values[i]);
      }
      return norm.MeanOfWarp(sum);
    };
    const float mean = norm.centred ? mean_of([](float value) { return value; }) : 0;
    const float variance = mean_of([&](float value) { return (value - mean) * (value - mean); });
    const float gain = 1 / std::sqrt(variance + norm.epsilon);
    for (const int64_t j : norm.OwnColumns(N)) {
      const auto values = LoadPack<N>(in + j);
      const auto weight = LoadPack<N>(norm.weight + j);
      const auto bias = norm.bias != nullptr ? LoadPack<N>(norm.bias + j) : Pack<float, N>{};
      StorePack<N>(y + row * norm.width + j,
                   [&](int i) { return (values[i] - mean) * gain * weight[i] + bias[i]; });
    }
    if (threadIdx.x % kWarp != 0) continue;
    norm.moments[2 * row] = mean;
    norm.moments[2 * row + 1] = gain;
  }
}

/// The terms of the weight's gradient and of the bias's.
template <typename T, int N>
struct ParamTerms {
  static constexpr int kPack = N;
  static constexpr int kSums = 2;
  Norm norm;
  const T *x, *dy;

  struct Loaded {
    Pack<T, N> x, dy;
    float mean, gain;
  };

  __device__ Loaded Load(int64_t at) const {
    const float* const moments = norm.moments + 2 * (at / norm.width);
    return {LoadPack<N>(x + at), LoadPack<N>(dy + at), moments[0], moments[1]};
  }
  __device__ static void Add(const Loaded& row, float (&sums)[kSums][N]) {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      sums[0][i] += row.dy[i] * (row.x[i] - row.mean) * row.gain;
      sums[1][i] += row.dy[i];
    }
  }
};

template <typename T, int N>
__global__ void FindRowGradients(Norm norm, const T* x, const T* dy, bool adds, T* dx) {
  for (const int64_t row : norm.OwnRows()) {
    const int64_t first = row * norm.width;
    const float mean = norm.moments[2 * row];
    const float gain = norm.moments[2 * row + 1];
    float shift = 0;
    float along = 0;
    for (const int64_t j : norm.OwnColumns(N)) {
      const auto values = LoadPack<N>(x + first + j);
      const auto grad = LoadPack<N>(dy + first + j);
      const auto weight = LoadPack<N>(norm.weight + j);
#pragma unroll
      for (int i = 0; i < N; ++i) {
        shift += grad[i] * weight[i];
        along += grad[i] * weight[i] * (values[i] - mean);
      }
    }
    shift = norm.centred ? norm.MeanOfWarp(shift) : 0;
    along = norm.MeanOfWarp(along) * gain * gain;
    for (const int64_t j : norm.OwnColumns(N)) {
      const auto before = adds ? LoadPack<N>(dx + first + j) : Pack<T, N>{};
      const auto values = LoadPack<N>(x + first + j);
      const auto grad = LoadPack<N>(dy + first + j);
      const auto weight = LoadPack<N>(norm.weight + j);
      StorePack<N>(dx + first + j, [&](int i) {
        return before[i] + gain * (grad[i] * weight[i] - shift - (values[i] - mean) * along);
      });
    }
  }
}

/// Calls `function.template operator()<T, N>()` with the widest packs that all the tensors allow.
template <typename Function, typename... Tensors>
void WithPacks(const Function& function, const ops::LayerNorm& norm, const Tensor& x,
               const Tensors&... others) {
  WithElementType(x.dtype(), [&]<typename T>() {
    constexpr int kPack = kFullPack<T>;
    const bool fits = x.shape()[1] % kPack == 0 && FitsPacks(norm.weight, kPack) &&
                      FitsPacks(norm.bias, kPack) && FitsPacks(x, kPack) &&
                      (FitsPacks(others, kPack) && ...);
    fits ? function.template operator()<T, kPack>() : function.template operator()<T, 1>();
  });
}

}  // namespace

bool CudaBackend::TryLayerNorm(const ops::LayerNorm& norm, const Tensor& x, const Tensor& y) {
  const auto launch = [&]<typename T, int N>() {
    Launch(queue(), NormalizeRows<T, N>, GridFor(queue(), x.shape()[0] * kWarp), Norm(norm, x),
           ElementsOf<T>(x), ElementsOf<T>(y));
  };
  WithPacks(launch, norm, x, y);
  return true;
}

bool CudaBackend::TryLayerNormBackward(const ops::LayerNorm& norm, const Tensor& x,
                                       const Tensor& dy,
                                       const ops::LayerNorm::Gradients& gradients) {
  const Norm rows(norm, x);
  const auto launch = [&]<typename T, int N>() {
    // These sums come first, as the gradient of x may be written over dy.
    if (gradients.weight || gradients.bias) {
      SumColumns(queue(), partials(), {rows.rows, rows.width},
                 ParamTerms<T, N>{rows, ElementsOf<T>(x), ElementsOf<T>(dy)},
                 {ParamSink(gradients.weight), ParamSink(gradients.bias)});
    }
    if (!gradients.x) return;
    Launch(queue(), FindRowGradients<T, N>, GridFor(queue(), rows.rows * kWarp), rows,
           ElementsOf<T>(x), ElementsOf<T>(dy), gradients.x.adds(),
           ElementsOf<T>(gradients.x.tensor));
  };
  WithPacks(launch, norm, x, dy, gradients.x.tensor);
  return true;
}

}  // namespace singa::cuda
