// The gradient of small filters, such as a first layer's. oneDNN's kernel for it is slower
// than its other two passes, which do as much arithmetic.
//
// In a channels-last image, one row of a window is a run of consecutive floats, its "taps". The
// gradient is the sum over all output pixels of the outer product of taps and dy, and a tile of
// that sum stays in registers while a band of pixels goes by. Each thread sums its own images.

#include <array>

#include "backend/cpu/convolution/kernel.h"
#include "backend/cpu/gemm/gemm.h"

namespace singa::cpu {
namespace {

/// About as many pixels of x and dy as stay in the first-level cache from one tile to the next.
constexpr int64_t kBandPixels = 128;
/// Each thread has a copy of the gradient, which has to stay in the second-level cache.
constexpr int64_t kMaxWeights = 1 << 16;

/// A tile is of kTileRows taps and so many vectors of filters.
template <typename V, int kVectors>
class SmallFilters final : public ConvolutionKernel {
 public:
  SmallFilters(ParallelLoops loops, const ops::ConvolutionSpec& spec)
      : loops_(loops),
        spec_(spec),
        output_(spec.OutputShape()),
        taps_(spec.window.x.kernel * spec.input[1]),
        row_pitch_((spec.input[3] + 2 * spec.window.x.pad) * spec.input[1]),
        image_offset_(RoundUp(spec.window.y.kernel * taps_, kTileRows) * spec.filters),
        thread_floats_(
            RoundUp(image_offset_ + (spec.input[2] + 2 * spec.window.y.pad) * row_pitch_, 64)) {}

  size_t scratch_bytes() const override {
    return loops_.threads() * thread_floats_ * sizeof(float);
  }

  void Run(const Operands& operands) override {
    auto* const scratch = static_cast<float*>(operands.scratch.address());
    const int64_t images = spec_.input[0];
    const int64_t x_size = spec_.input.Sample().elements();
    const int64_t dy_size = output_.Sample().elements();
    const int64_t cost = dy_size * taps_;
    loops_.For(images, cost,
               [=, this, x = operands.first.data(), dy = operands.second.data()](Part part) {
                 float* const sums = scratch + part.index * thread_floats_;
                 std::fill_n(sums, thread_floats_, 0.0F);
                 for (int64_t n = part.begin; n < part.end; ++n)
                   RunWith<V>([=, this] { AddImage(x + n * x_size, dy + n * dy_size, sums); });
               });
    for (int part = 1; part < loops_.Parts(images, cost); ++part) {
      const float* const sums = scratch + part * thread_floats_;
      for (int64_t i = 0; i < image_offset_; ++i) scratch[i] += sums[i];
    }
    Deliver(scratch, operands.result);
  }

 private:
  /// Where some taps lie from a window's first.
  using Offsets = std::array<int64_t, kTileRows>;

  void AddImage(const float* x, const float* dy, float* sums) const {
    const ops::Sweep down = spec_.window.y;
    const int64_t filters = spec_.filters;
    const int64_t row_size = spec_.input[3] * spec_.input[1];
    float* const padded = sums + image_offset_;
    for (int64_t row = 0; row < spec_.input[2]; ++row) {
      std::copy_n(x + row * row_size, row_size,
                  padded + (row + down.pad) * row_pitch_ + spec_.window.x.pad * spec_.input[1]);
    }

    const int64_t all_taps = down.kernel * taps_;
    const int64_t band = std::max<int64_t>(1, kBandPixels / output_[3]);
    for (int64_t top = 0; top < output_[2]; top += band) {
      const int64_t rows = std::min(band, output_[2] - top);
      for (int64_t first = 0; first < all_taps; first += kTileRows) {
        Offsets offsets;
        for (int64_t i = 0; i < kTileRows; ++i) {
          const int64_t tap = std::min(first + i, all_taps - 1);  // Spare sums are not delivered.
          offsets[i] = tap / taps_ * down.dilation * row_pitch_ + tap % taps_;
        }
        for (int64_t filter = 0; filter < filters; filter += kVectors * kLanesOf<V>) {
          AddTile(padded + top * down.stride * row_pitch_, offsets,
                  dy + top * output_[3] * filters + filter, rows, sums + first * filters + filter);
        }
      }
    }
  }

  void AddTile(const float* image, const Offsets& offsets, const float* dy, int64_t rows,
               float* sums) const {
    const int64_t filters = spec_.filters;
    const int64_t step = spec_.window.x.stride * spec_.input[1];
    std::array<std::array<V, kTileRows>, kVectors> tile{};
    for (int64_t row = 0; row < rows; ++row, image += spec_.window.y.stride * row_pitch_) {
      const float* window = image;
      for (int64_t column = 0; column < output_[3]; ++column, window += step, dy += filters) {
#pragma GCC unroll kTileRows
        for (int64_t i = 0; i < kTileRows; ++i) {
#pragma GCC unroll 2
          for (int v = 0; v < kVectors; ++v)
            tile[v][i] += window[offsets[i]] * Load<V>(dy + v * kLanesOf<V>);
        }
      }
    }
#pragma GCC unroll kTileRows
    for (int64_t i = 0; i < kTileRows; ++i, sums += filters) {
#pragma GCC unroll 2
      for (int v = 0; v < kVectors; ++v) {
        float* const to = sums + v * kLanesOf<V>;
        Store(Load<V>(to) + tile[v][i], to);
      }
    }
  }

  void Deliver(const float* sums, const Sink& dfilter) const {
    const int64_t channels = spec_.input[1];
    const Strides& strides = dfilter.tensor.strides();
    for (int64_t line = 0; line < spec_.window.y.kernel; ++line) {
      for (int64_t tap = 0; tap < taps_; ++tap, sums += spec_.filters) {
        float* const out = dfilter.tensor.data() + tap % channels * strides[1] + line * strides[2] +
                           tap / channels * strides[3];
        for (int64_t i = 0; i < spec_.filters; ++i)
          Put(dfilter.adds(), out[i * strides[0]], sums[i]);
      }
    }
  }

  ParallelLoops loops_;
  ops::ConvolutionSpec spec_;
  Shape output_;
  int64_t taps_;       ///< In a row of the window.
  int64_t row_pitch_;  ///< The floats in a row of the padded image.
  // A thread's scratch holds its sums, as [window row, tap, filter], and then its padded image.
  int64_t image_offset_, thread_floats_;
};

}  // namespace

bool HasSmallFilters(const ParallelLoops& loops, const ops::ConvolutionSpec& spec) {
  return spec.groups == 1 && spec.window.x.dilation == 1 && spec.filters % kPanel == 0 &&
         spec.FilterShape().elements() <= kMaxWeights && spec.input[0] >= loops.threads() &&
         spec.window.y.pad <= spec.input[2] && spec.window.x.pad <= spec.input[3];
}

KernelPointer GradientOfSmallFilters(ParallelLoops loops, const ops::ConvolutionSpec& spec) {
  if (loops.set() != InstructionSet::kAvx512)
    return std::make_unique<SmallFilters<Vector, 2>>(loops, spec);
  if (spec.filters % (2 * kPanel) != 0)
    return std::make_unique<SmallFilters<LongVector, 1>>(loops, spec);
  return std::make_unique<SmallFilters<LongVector, 2>>(loops, spec);
}

}  // namespace singa::cpu
