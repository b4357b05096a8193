// Depthwise convolutions. All three passes walk over a row of pixels in the same way: a few pixels
// and a vector of channels at a time, with a row of the filter in registers.

#include <array>
#include <vector>

#include "backend/cpu/convolution/kernel.h"
#include "backend/cpu/vector.h"

namespace singa::cpu {
namespace {

/// With as many taps, they fill all but two of AVX2's registers.
constexpr int kPixels = 7;

struct Tap {
  int64_t source;  ///< Where it reads for the first place of its phase.
  int64_t weight;  ///< Its place along that axis of the filter.
};

/// The places along an axis of the result that use the same taps. In the input's gradient, there is
/// one phase for each remainder by the stride.
struct Phase {
  int64_t first, step, count;
  int64_t stride;              ///< How far the taps move from one of these places to the next.
  std::vector<Tap> taps = {};  ///< In the order of their sources.
};

std::vector<Phase> PhasesOf(const ops::Sweep& sweep, int64_t size, bool transposed) {
  const int64_t step = transposed ? sweep.stride : 1;
  std::vector<Phase> phases;
  for (int64_t first = 0; first < std::min(step, size); ++first) {
    Phase& phase = phases.emplace_back(
        Phase{first, step, CeilDivide(size - first, step), sweep.stride / step});
    for (int64_t i = 0; i < sweep.kernel; ++i) {
      const int64_t weight = transposed ? sweep.kernel - 1 - i : i;
      const int64_t offset = weight * sweep.dilation - sweep.pad;
      if (!transposed) phase.taps.push_back({offset, weight});
      if (transposed && (first - offset) % step == 0)
        phase.taps.push_back({(first - offset) / step, weight});
    }
  }
  return phases;
}

/// A row of the source, and what goes with it of the filters, which lie as [tap, channel].
struct SourceRow {
  const float* pixels;
  int64_t width, channels;
  float* weights;
};

/// Calls `visit(pixel, tap, source vector)` for kTaps neighbouring taps, from column `first` on.
/// With kStride, each source is loaded once for all the taps that meet it.
template <typename V, int kTaps, int kStride>
void ForEachProduct(const SourceRow& row, int64_t first, int64_t stride, const auto& visit) {
  constexpr int kApart = std::max(kStride, 1);
#pragma GCC unroll 20
  for (int at = 0; at < (kPixels - 1) * kApart + kTaps; ++at) {
    const int64_t column = first + (kStride > 0 ? at : at * stride);
    if (column < 0 || column >= row.width) continue;
    const V source = Load<V>(row.pixels + column * row.channels);
#pragma GCC unroll 7
    for (int tap = 0; tap < kTaps; ++tap) {
      if (at >= tap && (at - tap) % kApart == 0 && (at - tap) / kApart < kPixels)
        visit((at - tap) / kApart, tap, source);
    }
  }
}

/// Adds the products of kTaps taps to the pixels, or those of the pixels to the taps' weights.
template <bool kSumsFilters, int kTaps, int kStride, typename V>
void ApplyTaps(const SourceRow& row, const Tap* taps, int64_t column, int64_t stride,
               std::array<V, kPixels>& pixels) {
  std::array<V, kTaps> filter{};
  const auto each_tap = [&](const auto& visit) {
#pragma GCC unroll 7
    for (int i = 0; i < kTaps; ++i) visit(filter[i], row.weights + taps[i].weight * row.channels);
  };
  if (!kSumsFilters) each_tap([](V& weight, const float* at) { weight = Load<V>(at); });
  ForEachProduct<V, kTaps, kStride>(row, column + taps->source, stride,
                                    [&](int pixel, int tap, const V& source) {
                                      if (kSumsFilters) filter[tap] += source * pixels[pixel];
                                      if (!kSumsFilters) pixels[pixel] += source * filter[tap];
                                    });
  if (kSumsFilters) each_tap([](const V& sum, float* at) { Store(Load<V>(at) + sum, at); });
}

class Depthwise final : public ConvolutionKernel {
 public:
  Depthwise(ParallelLoops loops, const ops::ConvolutionSpec& spec, Pass pass)
      : loops_(loops),
        spec_(spec),
        pass_(pass),
        source_(pass == Pass::kInputGradient ? spec.OutputShape() : spec.input),
        target_(pass == Pass::kInputGradient ? spec.input : spec.OutputShape()),
        down_(PhasesOf(spec.window.y, target_[2], pass == Pass::kInputGradient)),
        across_(PhasesOf(spec.window.x, target_[3], pass == Pass::kInputGradient)),
        channels_(spec.filters),
        taps_(spec.window.y.kernel * spec.window.x.kernel),
        filter_floats_(RoundUp(taps_ * channels_, 64)) {}

  /// For the filters as [tap, channel], or each thread's sums for their gradient.
  size_t scratch_bytes() const override {
    return (pass_ == Pass::kFilterGradient ? loops_.threads() : 1) * filter_floats_ * sizeof(float);
  }

  void Run(const Operands& operands) override {
    auto* const scratch = static_cast<float*>(operands.scratch.address());
    const float* const source = operands.first.data();
    float* const second = operands.second.data();
    float* const result = operands.result.tensor.data();
    const int64_t rows = target_[0] * target_[2];
    const int64_t cost = target_[3] * channels_ * taps_ / 4;
    if (pass_ != Pass::kFilterGradient) {
      ForEachWeight([&](int64_t stored, int64_t by_tap) { scratch[by_tap] = second[stored]; });
      const bool forward = pass_ == Pass::kForward;
      const Work work{source,
                      result,
                      scratch,
                      forward && spec_.bias ? operands.bias.data() : nullptr,
                      operands.result.adds(),
                      forward && spec_.relu};
      loops_.For(rows, cost, [&](Part part) { WalkRows<false>(work, part); });
      return;
    }
    loops_.For(rows, cost, [&](Part part) {
      float* const sums = scratch + part.index * filter_floats_;
      std::fill_n(sums, filter_floats_, 0.0F);
      WalkRows<true>({source, second, sums}, part);
    });
    for (int part = 0; part < loops_.Parts(rows, cost); ++part) {
      ForEachWeight([&, adds = operands.result.adds() || part > 0](int64_t stored, int64_t by_tap) {
        Put(adds, result[stored], scratch[part * filter_floats_ + by_tap]);
      });
    }
  }

 private:
  /// For the filters' gradient, the target is dy and is read, and the weights are added to.
  struct Work {
    const float* source;
    float* target;
    float* weights;
    const float* bias = nullptr;
    bool adds = false, relu = false;
  };

  /// Up to kPixels places of a phase, in one row of the target.
  struct Strip {
    const Phase &down, &across;
    int64_t line, column;  ///< Of the source, before the offsets of the taps.
    int64_t pixels;
  };

  void ForEachWeight(const auto& visit) const {
    for (int64_t c = 0; c < channels_; ++c) {
      for (int64_t tap = 0; tap < taps_; ++tap) visit(c * taps_ + tap, tap * channels_ + c);
    }
  }

  /// For the channels from `c` on. `work` points at the image and at the first pixel of the strip.
  template <bool kSumsFilters, typename V, int kTaps, int kStride>
  void WalkStrip(const Work& work, const Strip& strip, int64_t c) const {
    const int64_t channels = channels_;
    const auto each_pixel = [&](const auto& visit) {
#pragma GCC unroll kPixels
      for (int i = 0; i < kPixels; ++i) {
        if (i < strip.pixels) visit(i, work.target + i * strip.across.step * channels + c);
      }
    };
    std::array<V, kPixels> pixels{};
    if (kSumsFilters || work.adds)
      each_pixel([&](int i, const float* at) { pixels[i] = Load<V>(at); });
    for (const Tap& down : strip.down.taps) {
      const int64_t line = strip.line + down.source;
      if (line < 0 || line >= source_[2]) continue;
      const SourceRow row{work.source + line * source_[3] * channels + c, source_[3], channels,
                          work.weights + down.weight * spec_.window.x.kernel * channels + c};
      const std::vector<Tap>& taps = strip.across.taps;
      for (size_t i = 0; i < taps.size(); i += kTaps)
        ApplyTaps<kSumsFilters, kTaps, kStride>(row, &taps[i], strip.column, strip.across.stride,
                                                pixels);
    }
    if (kSumsFilters) return;
    const V bias = work.bias != nullptr ? Load<V>(work.bias + c) : V{};
    each_pixel([&](int i, float* at) {
      Store(work.relu ? Rectified(pixels[i] + bias) : pixels[i] + bias, at);
    });
  }

  template <bool kSumsFilters, typename V, int kTaps, int kStride>
  void WalkPhase(const Work& work, const Phase& across, int64_t row) const {
    RunWith<V>([=, this, &across] {
      const int64_t y = row % target_[2];
      const Phase& down = down_[y % down_.front().step];
      const int64_t line = y / down.step * down.stride;
      const int64_t pitch = source_[3] * channels_;
      Work at = work;
      at.source += row / target_[2] * source_[2] * pitch;
      // The strips read across the pixels, which the CPU cannot foresee.
      const int64_t turns = CeilDivide(across.count, kPixels) * CeilDivide(channels_, kLanesOf<V>);
      const int64_t unread = line + (down.taps.empty() ? 0 : down.taps.back().source) + 1;
      Fetcher sources(at.source, unread * pitch, (unread + down.stride) * pitch, turns);
      Fetcher targets(work.target, (row + 1) * target_[3] * channels_,
                      (row + 2) * target_[3] * channels_, turns);
      for (int64_t x = 0; x < across.count; x += kPixels) {
        const Strip strip{down, across, line, x * across.stride,
                          std::min<int64_t>(kPixels, across.count - x)};
        at.target = work.target + (row * target_[3] + across.first + x * across.step) * channels_;
        int64_t c = 0;
        for (; c + kLanesOf<V> <= channels_; c += kLanesOf<V>) {
          sources.Advance();
          targets.Advance();
          WalkStrip<kSumsFilters, V, kTaps, kStride>(at, strip, c);
        }
        for (; kLanesOf<V> > kLanes && c + kLanes <= channels_; c += kLanes)
          WalkStrip<kSumsFilters, Vector, kTaps, kStride>(at, strip, c);
        for (; c < channels_; ++c) WalkStrip<kSumsFilters, float, 1, 0>(at, strip, c);
      }
    });
  }

  /// Returns the walk that takes most of the phase's taps at once.
  template <bool kSumsFilters, typename V>
  auto WalkFor(const Phase& phase) const {
    const size_t taps = spec_.window.x.dilation == 1 ? phase.taps.size() : 1;
    if (phase.stride == 1 && taps == 3) return &Depthwise::WalkPhase<kSumsFilters, V, 3, 1>;
    if (phase.stride == 1 && taps == 5) return &Depthwise::WalkPhase<kSumsFilters, V, 5, 1>;
    if (phase.stride == 1 && taps == 7) return &Depthwise::WalkPhase<kSumsFilters, V, 7, 1>;
    if (phase.stride == 2 && taps == 3) return &Depthwise::WalkPhase<kSumsFilters, V, 3, 2>;
    if (phase.stride == 2 && taps == 5) return &Depthwise::WalkPhase<kSumsFilters, V, 5, 2>;
    return &Depthwise::WalkPhase<kSumsFilters, V, 1, 0>;
  }

  template <bool kSumsFilters>
  void WalkRows(const Work& work, Part rows) const {
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      for (const Phase& across : across_) {
        const auto walk = loops_.set() == InstructionSet::kAvx512
                              ? WalkFor<kSumsFilters, LongVector>(across)
                              : WalkFor<kSumsFilters, Vector>(across);
        (this->*walk)(work, across, row);
      }
    }
  }

  ParallelLoops loops_;
  ops::ConvolutionSpec spec_;
  Pass pass_;
  Shape source_, target_;
  std::vector<Phase> down_, across_;
  int64_t channels_, taps_, filter_floats_;
};

}  // namespace

bool IsDepthwise(const ops::ConvolutionSpec& spec) {
  return spec.groups > 1 && spec.groups == spec.input[1] && spec.groups == spec.filters;
}

KernelPointer ByChannels(ParallelLoops loops, const ops::ConvolutionSpec& spec, Pass pass) {
  return std::make_unique<Depthwise>(loops, spec, pass);
}

}  // namespace singa::cpu
