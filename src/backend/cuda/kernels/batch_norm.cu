// Batch normalisation with its addition and ReLU, in three kernels each way: one sums per channel,
// a tiny one turns the sums into coefficients, and one applies those. Where workers share a batch,
// further tiny ones lay out the sums for the group, and read the group's.

#include <cmath>

#include "backend/cuda/cuda_backend.h"
#include "backend/cuda/kernels/channel_tiles.cuh"
#include "backend/cuda/kernels/elements.cuh"
#include "singa/core/error.h"

namespace singa::cuda {
namespace {

/// Per channel. Forward saves them for Backward.
struct Coefficients {
  float *mean, *scale, *bias, *inverse_deviation;
};

/// One thread's share of them.
template <int N>
struct Normalizer {
  Pack<float, N> mean, scale, bias;

  __device__ Normalizer(const Coefficients& k, int64_t channel)
      : mean(LoadPack<N>(k.mean + channel)),
        scale(LoadPack<N>(k.scale + channel)),
        bias(LoadPack<N>(k.bias + channel)) {}

  /// Fused by hand, so that the backward pass finds the same sign.
  __device__ float operator()(float x, int i) const {
    return std::fma(x - mean[i], scale[i], bias[i]);
  }
};

/// Measuring from a rough mean keeps the variance exact when the mean dwarfs the spread.
template <int N, typename T>
__device__ Pack<float, N> RoughMean(const ChannelTiles& tiles, const T* x, int64_t channel) {
  constexpr int kProbes = 4;  // A power of two, so that every caller gets the same bits.
  Pack<float, N> mean{};
#pragma unroll
  for (int probe = 0; probe < kProbes; ++probe) {
    const int64_t row = (tiles.rows - 1) * probe / (kProbes - 1);
    const auto values = LoadPack<N>(x + row * tiles.channels + channel);
    mean = Pack<float, N>::Of([&](int i) { return mean[i] + values[i] / kProbes; });
  }
  return mean;
}

template <typename T, int N>
__global__ void __launch_bounds__(kBlockThreads, kTilesPerMultiprocessor)
    SumMoments(ChannelTiles tiles, const T* x, double* partials) {
  float sums[2][N]{};
  if (const int64_t channel = ChannelTiles::Channel<N>(); channel < tiles.channels) {
    const auto rough = RoughMean<N>(tiles, x, channel);
    tiles.ForEachPack<N>([&](int64_t at) { return LoadPack<N>(x + at); },
                         [&](int64_t, const Pack<T, N>& values) {
#pragma unroll
                           for (int i = 0; i < N; ++i) {
                             const float distance = values[i] - rough[i];
                             sums[0][i] += distance;
                             sums[1][i] += distance * distance;
                           }
                         });
  }
  tiles.LeaveSums(sums, partials);
}

/// Lays out this worker's sums as the group's [2, channels]. With `x`, they are moments about its
/// rough mean. Each worker has its own, so they move to 0, which doubles can afford.
template <typename T>
__global__ void GatherSums(ChannelTiles tiles, const T* x, const double* partials, int64_t bands,
                           double* sums) {
  const int64_t c = ChannelTiles::WarpChannel();
  if (c >= tiles.channels) return;
  const double first = tiles.Total(0, partials, bands);
  const double second = tiles.Total(1, partials, bands);
  if (threadIdx.x % kWarp != 0) return;
  const double rough = x != nullptr ? RoughMean<1>(tiles, x, c)[0] : 0;
  const double total = rough * static_cast<double>(tiles.rows);
  sums[c] = first + total;
  sums[tiles.channels + c] = x != nullptr ? second + rough * (2 * first + total) : second;
}

struct Parameters {
  const float *weight, *bias;
  float *running_mean, *running_variance;
  float epsilon, momentum;
};

/// The moments are of `count` values, about the rough mean of `x`, or without `x` about 0. Without
/// bands, it takes the running statistics.
template <typename T>
__global__ void FindCoefficients(ChannelTiles tiles, const T* x, const double* partials,
                                 int64_t bands, double count, Parameters p, Coefficients k) {
  const int64_t c = ChannelTiles::WarpChannel();
  if (c >= tiles.channels) return;
  const double shift = tiles.Total(0, partials, bands) / count;
  const double squares = tiles.Total(1, partials, bands) / count;
  if (threadIdx.x % kWarp != 0) return;

  double mean = p.running_mean[c];
  double variance = p.running_variance[c];
  if (bands > 0) {
    const auto blend = [&](float& running, double value) {
      running = static_cast<float>((1 - p.momentum) * running + p.momentum * value);
    };
    mean = (x != nullptr ? RoughMean<1>(tiles, x, c)[0] : 0) + shift;
    variance = std::max(squares - shift * shift, 0.0);
    blend(p.running_mean[c], mean);
    blend(p.running_variance[c], variance * count / std::max(count - 1, 1.0));
  }
  const float inverse_deviation = 1 / std::sqrt(static_cast<float>(variance) + p.epsilon);
  k.mean[c] = static_cast<float>(mean);
  k.inverse_deviation[c] = inverse_deviation;
  k.scale[c] = p.weight[c] * inverse_deviation;
  k.bias[c] = p.bias[c];
}

/// What a thread loads for one row. Those that a pass has no use for stay zero.
template <typename T, int N>
struct Row {
  Pack<T, N> x, other, grad;

  __device__ static Row Load(int64_t at, const T* x, const T* other, const T* grad = nullptr) {
    Row row{LoadPack<N>(x + at), {}, {}};
    if (other != nullptr) row.other = LoadPack<N>(other + at);
    if (grad != nullptr) row.grad = LoadPack<N>(grad + at);
    return row;
  }
};

template <typename T, int N>
__global__ void __launch_bounds__(kBlockThreads, kTilesPerMultiprocessor)
    Normalize(ChannelTiles tiles, Coefficients k, bool relu, ops::Clipped rectify, const T* x,
              const T* residual, T* y) {
  const int64_t channel = ChannelTiles::Channel<N>();
  if (channel >= tiles.channels) return;
  const Normalizer<N> normal(k, channel);
  tiles.ForEachPack<N, true>([&](int64_t at) { return Row<T, N>::Load(at, x, residual); },
                             [&](int64_t at, const Row<T, N>& row) {
                               StorePack<N>(y + at, [&](int i) {
                                 const float value = normal(row.x[i], i) + row.other[i];
                                 return relu ? rectify(value) : value;
                               });
                             });
}

/// Sums the gradient from before the ReLU, and its product with x - mean. With `y`, that has the
/// ReLU's mask, which is applied to `dy` in place. With `remask`, x gives the mask.
template <typename T, int N>
__global__ void __launch_bounds__(kBlockThreads, kTilesPerMultiprocessor)
    SumGradients(ChannelTiles tiles, Coefficients k, bool remask, ops::Clipped rectify, const T* x,
                 const T* y, T* dy, double* partials) {
  float sums[2][N]{};
  if (const int64_t channel = ChannelTiles::Channel<N>(); channel < tiles.channels) {
    const Normalizer<N> normal(k, channel);
    tiles.ForEachPack<N>([&](int64_t at) { return Row<T, N>::Load(at, x, y, dy); },
                         [&](int64_t at, const Row<T, N>& row) {
                           const auto masked = Pack<float, N>::Of([&](int i) {
                             const float output = y != nullptr ? row.other[i] : normal(row.x[i], i);
                             const bool rectified = remask || y != nullptr;
                             const float g =
                                 rectified ? rectify.Backward(output, row.grad[i]) : row.grad[i];
                             sums[0][i] += g;
                             sums[1][i] += g * (row.x[i] - normal.mean[i]);
                             return g;
                           });
                           if (y != nullptr)
                             StorePack<N>(dy + at, [&](int i) { return masked[i]; });
                         });
  }
  tiles.LeaveSums(sums, partials);
}

/// dx = scale (g - offset - (x - mean) slope)
struct Corrections {
  float *offset, *slope;
};

/// `share` is 1 / count, or 0 for fixed statistics.
__global__ void FindCorrections(ChannelTiles tiles, const double* partials, int64_t bands,
                                double share, Coefficients k, Corrections corrections,
                                ParamSink dweight, ParamSink dbias) {
  const int64_t c = ChannelTiles::WarpChannel();
  if (c >= tiles.channels) return;
  const double sum = tiles.Total(0, partials, bands);
  const double sum_with_xhat = tiles.Total(1, partials, bands) * k.inverse_deviation[c];
  if (threadIdx.x % kWarp != 0) return;
  corrections.offset[c] = static_cast<float>(share * sum);
  corrections.slope[c] = static_cast<float>(share * sum_with_xhat * k.inverse_deviation[c]);
  dweight.Put(c, sum_with_xhat);
  dbias.Put(c, sum);
}

// Blackwell's compiler needs more registers for the next kernel than two blocks would leave it.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 1000
[[maybe_unused]] constexpr int kGradientTiles = 1;
#else
[[maybe_unused]] constexpr int kGradientTiles = kTilesPerMultiprocessor;
#endif

/// `addend` is null, or dx.
template <typename T, int N>
__global__ void __launch_bounds__(kBlockThreads, kGradientTiles)
    FindInputGradient(ChannelTiles tiles, Coefficients k, Corrections corrections, bool remask,
                      ops::Clipped rectify, const T* x, const T* dy, const T* addend, T* dx) {
  const int64_t channel = ChannelTiles::Channel<N>();
  if (channel >= tiles.channels) return;
  const Normalizer<N> normal(k, channel);
  const auto offset = LoadPack<N>(corrections.offset + channel);
  const auto slope = LoadPack<N>(corrections.slope + channel);
  tiles.ForEachPack<N, true>(
      [&](int64_t at) { return Row<T, N>::Load(at, x, addend, dy); },
      [&](int64_t at, const Row<T, N>& row) {
        StorePack<N>(dx + at, [&](int i) {
          const float g = remask ? rectify.Backward(normal(row.x[i], i), row.grad[i]) : row.grad[i];
          return row.other[i] +
                 normal.scale[i] * (g - offset[i] - (row.x[i] - normal.mean[i]) * slope[i]);
        });
      });
}

/// For images of T that lie at multiples of 16 bytes, in packs of N channels.
template <typename T, int N>
class CudaBatchNorm final : public ops::BatchNormPlan {
 public:
  CudaBatchNorm(Queue& queue, const ops::BatchNormSpec& spec)
      : queue_(queue),
        spec_(spec),
        tiles_{spec.input.elements() / spec.input[1], spec.input[1]},
        grid_(tiles_.grid(queue, N)),
        line_bytes_(AlignUp(tiles_.channels * sizeof(float))) {}

  size_t saved_bytes() const override { return 4 * line_bytes_; }
  /// The corrections, the partial sums, and then the group's sums.
  size_t scratch_bytes() const override {
    if (spec_.reducer == nullptr) return partials_end();
    return AlignUp(partials_end()) + 2 * tiles_.channels * sizeof(double);
  }

  void Forward(bool batch_statistics, const Tensor& x, const Tensor& residual,
               const ops::BatchNormParams& params, const Tensor& y,
               const Workspace& workspace) override {
    const Coefficients k = CoefficientsIn(workspace);
    double* const partials = PartialsIn(workspace);
    if (batch_statistics) Launch(queue_, SumMoments<T, N>, grid_, tiles_, Elements(x), partials);
    const Parameters parameters{params.weight.device_data(),
                                params.bias.device_data(),
                                params.running_mean.device_data(),
                                params.running_variance.device_data(),
                                spec_.epsilon,
                                spec_.momentum};
    if (batch_statistics && spec_.reducer != nullptr) {
      Launch(queue_, FindCoefficients<T>, tiles_.warp_grid(), tiles_, nullptr,
             SumOverGroup(Elements(x), workspace), 1, count(), parameters, k);
    } else {
      Launch(queue_, FindCoefficients<T>, tiles_.warp_grid(), tiles_, Elements(x), partials,
             batch_statistics ? bands() : 0, count(), parameters, k);
    }
    Launch(queue_, Normalize<T, N>, grid_, tiles_, k, spec_.relu, rectify(), Elements(x),
           spec_.residual ? Elements(residual) : nullptr, Elements(y));
  }

  void Backward(bool batch_statistics, const Tensor& x, const Tensor& y, const Tensor& dy,
                const Sink& dx, const Sink& dweight, const Sink& dbias,
                const Workspace& workspace) override {
    const Coefficients k = CoefficientsIn(workspace);
    const Corrections corrections{Line(workspace.scratch, 0), Line(workspace.scratch, 1)};
    double* const partials = PartialsIn(workspace);
    // Where nobody else needs the masked gradient, masking twice saves writing it.
    const bool remask = spec_.relu && !spec_.residual;
    Launch(queue_, SumGradients<T, N>, grid_, tiles_, k, remask, rectify(), Elements(x),
           spec_.BackwardReadsOutput() ? Elements(y) : nullptr, Elements(dy), partials);
    Launch(queue_, FindCorrections, tiles_.warp_grid(), tiles_, partials, bands(),
           batch_statistics ? 1 / count() : 0, k, corrections, ParamSink(dweight),
           ParamSink(dbias));
    if (!dx) return;
    if (batch_statistics && spec_.reducer != nullptr) {
      // The parameters' gradients stay this share's, but the corrections are the whole batch's.
      Launch(queue_, FindCorrections, tiles_.warp_grid(), tiles_, SumOverGroup(nullptr, workspace),
             1, 1 / count(), k, corrections, ParamSink(), ParamSink());
    }
    Launch(queue_, FindInputGradient<T, N>, grid_, tiles_, k, corrections, remask, rectify(),
           Elements(x), Elements(dy), dx.adds() ? Elements(dx.tensor) : nullptr,
           Elements(dx.tensor));
  }

 private:
  ops::Clipped rectify() const { return {0, spec_.ceiling}; }
  int64_t bands() const { return grid_.blocks.y; }
  double count() const { return static_cast<double>(spec_.count()); }
  size_t partials_end() const {
    return 2 * line_bytes_ + 2 * tiles_.channels * bands() * sizeof(double);
  }

  /// The whole group's sums, as partial sums of one band. `x` is as for GatherSums.
  const double* SumOverGroup(const T* x, const Workspace& workspace) const {
    const Tensor sums =
        workspace.scratch.Carve(AlignUp(partials_end()), {2 * tiles_.channels}, DType::kFloat64);
    Launch(queue_, GatherSums<T>, tiles_.warp_grid(), tiles_, x, PartialsIn(workspace), bands(),
           sums.device_data<double>());
    spec_.reducer->Sum(sums);
    return sums.device_data<double>();
  }

  T* Elements(const Tensor& tensor) const {
    if (tensor.dtype() != spec_.dtype || !FitsPacks(tensor, N)) {
      throw InputError("batch norm was planned for tensors of another type or alignment");
    }
    return static_cast<T*>(tensor.address());
  }

  float* Line(const Tensor& memory, size_t index) const {
    return reinterpret_cast<float*>(memory.device_data<uint8_t>() + index * line_bytes_);
  }
  Coefficients CoefficientsIn(const Workspace& workspace) const {
    const Tensor& saved = workspace.saved;
    return {Line(saved, 0), Line(saved, 1), Line(saved, 2), Line(saved, 3)};
  }
  double* PartialsIn(const Workspace& workspace) const {
    return reinterpret_cast<double*>(workspace.scratch.device_data<uint8_t>() + 2 * line_bytes_);
  }

  Queue& queue_;
  ops::BatchNormSpec spec_;
  ChannelTiles tiles_;
  Grid grid_;
  size_t line_bytes_;
};

}  // namespace

std::unique_ptr<ops::BatchNormPlan> CudaBackend::PlanBatchNorm(const ops::BatchNormSpec& spec) {
  return WithElementType(spec.dtype, [&]<typename T>() -> std::unique_ptr<ops::BatchNormPlan> {
    if (spec.input[1] % kFullPack<T> != 0)
      return std::make_unique<CudaBatchNorm<T, 1>>(queue(), spec);
    return std::make_unique<CudaBatchNorm<T, kFullPack<T>>>(queue(), spec);
  });
}

}  // namespace singa::cuda
