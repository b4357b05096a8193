#include "backend/cpu/filter_gradient.h"

#include <array>
#include <cstring>

namespace singa::cpu {
namespace {

constexpr int64_t kLanes = 8;
using Vector = float __attribute__((vector_size(kLanes * sizeof(float))));

// Twelve sums, two vectors of dy and one tap fill AVX2's sixteen registers.
constexpr int64_t kTileTaps = 6;
constexpr int64_t kTileFilters = 2 * kLanes;
/// About as many pixels of x and dy as stay in the first-level cache from one tile to the next.
constexpr int64_t kBandPixels = 128;
/// Each thread has a copy of the gradient, which has to stay in the second-level cache.
constexpr int64_t kMaxWeights = 1 << 16;

int64_t RoundUp(int64_t size, int64_t unit) { return (size + unit - 1) / unit * unit; }

void AddVector(const Vector& vector, float* target) {
  Vector sum;
  std::memcpy(&sum, target, sizeof(sum));
  sum += vector;
  std::memcpy(target, &sum, sizeof(sum));
}

}  // namespace

bool FilterGradient::Suits(const Team& team, const ops::ConvolutionSpec& spec) {
  return team.wide() && spec.groups == 1 && spec.window.x.dilation == 1 &&
         spec.filters % kTileFilters == 0 && spec.FilterShape().elements() <= kMaxWeights &&
         spec.input[0] >= team.threads() && spec.window.y.pad <= spec.input[2] &&
         spec.window.x.pad <= spec.input[3];
}

FilterGradient::FilterGradient(Team team, const ops::ConvolutionSpec& spec)
    : team_(team),
      spec_(spec),
      output_(spec.OutputShape()),
      taps_(RoundUp(spec.window.x.kernel * spec.input[1], kTileTaps)),
      row_pitch_((spec.input[3] + 2 * spec.window.x.pad) * spec.input[1]),
      bias_offset_(spec.window.y.kernel * taps_ * spec.filters),
      image_offset_(bias_offset_ + spec.filters),
      // The last tile of a row may read past it. Those sums are never delivered.
      thread_floats_(RoundUp(
          image_offset_ + (spec.input[2] + 2 * spec.window.y.pad) * row_pitch_ + kTileTaps, 64)) {}

void FilterGradient::Run(const Tensor& x, const Tensor& dy, const Sink& dfilter, const Sink& dbias,
                         const Workspace& workspace) const {
  auto* const scratch = static_cast<float*>(workspace.scratch.address());
  const int64_t images = spec_.input[0];
  const int64_t x_size = x.size() / images;
  const int64_t dy_size = dy.size() / images;
  const int64_t cost = dy_size * taps_;
  team_.For(images, cost, [=, this, in = x.data(), grad = dy.data()](Part part) {
    float* const sums = scratch + part.index * thread_floats_;
    std::fill_n(sums, thread_floats_, 0.0F);
    for (int64_t n = part.begin; n < part.end; ++n) {
      AddImage(in + n * x_size, grad + n * dy_size, sums);
    }
  });
  for (int part = 1; part < team_.Parts(images, cost); ++part) {
    const float* const sums = scratch + part * thread_floats_;
    for (int64_t i = 0; i < image_offset_; ++i) scratch[i] += sums[i];
  }
  Deliver(scratch, dfilter, dbias);
}

inline void FilterGradient::AddImage(const float* x, const float* dy, float* sums) const {
  const ops::Sweep down = spec_.window.y;
  const int64_t filters = spec_.filters;
  const int64_t row_size = spec_.input[3] * spec_.input[1];
  float* const padded = sums + image_offset_;
  for (int64_t row = 0; row < spec_.input[2]; ++row) {
    std::copy_n(x + row * row_size, row_size,
                padded + (row + down.pad) * row_pitch_ + spec_.window.x.pad * spec_.input[1]);
  }

  const int64_t band = std::max<int64_t>(1, kBandPixels / output_[3]);
  for (int64_t top = 0; top < output_[2]; top += band) {
    const int64_t rows = std::min(band, output_[2] - top);
    for (int64_t filter = 0; filter < filters; filter += kTileFilters) {
      const float* const grad = dy + top * output_[3] * filters + filter;
      for (int64_t line = 0; line < down.kernel; ++line) {
        const float* const taps = padded + (top * down.stride + line * down.dilation) * row_pitch_;
        for (int64_t tap = 0; tap < taps_; tap += kTileTaps) {
          AddTile(taps + tap, grad, rows, sums + (line * taps_ + tap) * filters + filter);
        }
      }
      if (!spec_.bias) continue;
      std::array<float, kTileFilters> bias{};
      for (int64_t pixel = 0; pixel < rows * output_[3]; ++pixel) {
#pragma omp simd
        for (int64_t i = 0; i < kTileFilters; ++i) bias[i] += grad[pixel * filters + i];
      }
      for (int64_t i = 0; i < kTileFilters; ++i) sums[bias_offset_ + filter + i] += bias[i];
    }
  }
}

inline void FilterGradient::AddTile(const float* taps, const float* dy, int64_t rows,
                                    float* sums) const {
  const int64_t filters = spec_.filters;
  const int64_t step = spec_.window.x.stride * spec_.input[1];
  std::array<Vector, kTileTaps> left{};
  std::array<Vector, kTileTaps> right{};
  for (int64_t row = 0; row < rows; ++row, taps += spec_.window.y.stride * row_pitch_) {
    const float* window = taps;
    for (int64_t column = 0; column < output_[3]; ++column, window += step, dy += filters) {
      Vector low;
      Vector high;
      std::memcpy(&low, dy, sizeof(low));
      std::memcpy(&high, dy + kLanes, sizeof(high));
#pragma GCC unroll kTileTaps
      for (int64_t i = 0; i < kTileTaps; ++i) {
        left[i] += window[i] * low;
        right[i] += window[i] * high;
      }
    }
  }
#pragma GCC unroll kTileTaps
  for (int64_t i = 0; i < kTileTaps; ++i) {
    AddVector(left[i], sums + i * filters);
    AddVector(right[i], sums + i * filters + kLanes);
  }
}

void FilterGradient::Deliver(const float* sums, const Sink& dfilter, const Sink& dbias) const {
  const int64_t filters = spec_.filters;
  if (dbias) {
    float* const out = dbias.tensor.data();
    for (int64_t i = 0; i < filters; ++i) Put(dbias.adds(), out[i], sums[bias_offset_ + i]);
  }
  if (!dfilter) return;
  const Shape& shape = dfilter.tensor.shape();
  const Strides& strides = dfilter.tensor.strides();
  for (int64_t line = 0; line < shape[2]; ++line) {
    for (int64_t tap = 0; tap < shape[3] * shape[1]; ++tap) {
      const float* const in = sums + (line * taps_ + tap) * filters;
      float* const out = dfilter.tensor.data() + tap % shape[1] * strides[1] + line * strides[2] +
                         tap / shape[1] * strides[3];
      for (int64_t i = 0; i < filters; ++i) Put(dfilter.adds(), out[i * strides[0]], in[i]);
    }
  }
}

}  // namespace singa::cpu
