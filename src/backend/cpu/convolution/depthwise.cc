// Depthwise convolutions. They have so little arithmetic that memory sets their pace, so one plain
// walk serves all three passes: a row of the output at a time, and along it each tap in turn.

#include "backend/cpu/convolution/kernel.h"
#include "backend/cpu/vector.h"
#include "ops/kernels/formulas.h"

namespace singa::cpu {
namespace {

class Depthwise final : public ConvolutionKernel {
 public:
  Depthwise(ParallelLoops loops, const ops::ConvolutionSpec& spec, Pass pass)
      : loops_(loops),
        spec_(spec),
        pass_(pass),
        output_(spec.OutputShape()),
        channels_(spec.filters),
        taps_(spec.window.y.kernel * spec.window.x.kernel),
        filter_floats_(RoundUp(taps_ * channels_, 64)) {}

  /// For the filters as [tap, channel], or each thread's sums for their gradient.
  size_t scratch_bytes() const override {
    return (pass_ == Pass::kFilterGradient ? loops_.threads() : 1) * filter_floats_ * sizeof(float);
  }

  void Run(const Operands& operands) override {
    auto* const scratch = static_cast<float*>(operands.scratch.address());
    const float* const first = operands.first.data();
    const float* const second = operands.second.data();
    if (pass_ == Pass::kFilterGradient) {
      FindFilterGradient(first, second, operands.result, scratch);
      return;
    }
    ForEachWeight([&](int64_t stored, int64_t by_tap) { scratch[by_tap] = second[stored]; });
    if (pass_ == Pass::kForward) {
      Forward(first, scratch, spec_.bias ? operands.bias.data() : nullptr,
              operands.result.tensor.data());
    } else {
      FindInputGradient(first, scratch, operands.result);
    }
  }

 private:
  int64_t rows() const { return output_[0] * output_[2]; }
  int64_t row_size() const { return output_[3] * channels_; }

  template <typename Visit>
  void ForEachWeight(const Visit& visit) const {
    for (int64_t c = 0; c < channels_; ++c) {
      for (int64_t tap = 0; tap < taps_; ++tap) visit(c * taps_ + tap, tap * channels_ + c);
    }
  }

  /// Calls `visit(in x, in y, in the filters by tap)` with the offsets of each product that goes
  /// into one of the batch's rows of output.
  template <typename Visit>
  void ForEachProduct(int64_t row, const Visit& visit) const {
    const auto [down, across] = spec_.window;
    const int64_t channels = channels_;
    const int64_t height = spec_.input[2];
    const int64_t width = spec_.input[3];
    for (int64_t i = 0; i < down.kernel; ++i) {
      const int64_t line = row % output_[2] * down.stride - down.pad + i * down.dilation;
      if (line < 0 || line >= height) continue;
      for (int64_t j = 0; j < across.kernel; ++j) {
        const int64_t shift = j * across.dilation - across.pad;
        const int64_t begin = CeilDivide(std::max<int64_t>(-shift, 0), across.stride);
        const int64_t end =
            std::min(output_[3], CeilDivide(std::max<int64_t>(width - shift, 0), across.stride));
        const int64_t weights = (i * across.kernel + j) * channels;
        int64_t x =
            ((row / output_[2] * height + line) * width + begin * across.stride + shift) * channels;
        int64_t y = row * row_size() + begin * channels;
        for (int64_t column = begin; column < end;
             ++column, x += across.stride * channels, y += channels) {
#pragma omp simd
          for (int64_t c = 0; c < channels; ++c) visit(x + c, y + c, weights + c);
        }
      }
    }
  }

  void Forward(const float* x, const float* weights, const float* bias, float* y) const {
    loops_.For(rows(), row_size() * taps_, [=, this](Part part) {
      for (int64_t row = part.begin; row < part.end; ++row) {
        float* const out = y + row * row_size();
        if (bias == nullptr) std::fill_n(out, row_size(), 0.0F);
        for (int64_t at = 0; bias != nullptr && at < row_size(); at += channels_)
          std::copy_n(bias, channels_, out + at);
        ForEachProduct(row, [=](int64_t i, int64_t o, int64_t w) { y[o] += x[i] * weights[w]; });
        if (spec_.relu) std::transform(out, out + row_size(), out, ops::Relu{});
      }
    });
  }

  /// Windows overlap, so a thread takes whole images.
  void FindInputGradient(const float* dy, const float* weights, const Sink& sink) const {
    const int64_t size = spec_.input.Sample().elements();
    loops_.For(output_[0], size * taps_,
               [=, this, dx = sink.tensor.data(), adds = sink.adds()](Part part) {
                 for (int64_t row = part.begin * output_[2]; row < part.end * output_[2]; ++row) {
                   if (!adds && row % output_[2] == 0)
                     std::fill_n(dx + row / output_[2] * size, size, 0.0F);
                   ForEachProduct(
                       row, [=](int64_t i, int64_t o, int64_t w) { dx[i] += dy[o] * weights[w]; });
                 }
               });
  }

  void FindFilterGradient(const float* x, const float* dy, const Sink& sink, float* scratch) const {
    const int64_t cost = row_size() * taps_;
    loops_.For(rows(), cost, [=, this](Part part) {
      float* const sums = scratch + part.index * filter_floats_;
      std::fill_n(sums, filter_floats_, 0.0F);
      for (int64_t row = part.begin; row < part.end; ++row)
        ForEachProduct(row, [=](int64_t i, int64_t o, int64_t w) { sums[w] += x[i] * dy[o]; });
    });
    float* const out = sink.tensor.data();
    for (int part = 0; part < loops_.Parts(rows(), cost); ++part) {
      ForEachWeight([&, adds = sink.adds() || part > 0](int64_t stored, int64_t by_tap) {
        Put(adds, out[stored], scratch[part * filter_floats_ + by_tap]);
      });
    }
  }

  ParallelLoops loops_;
  ops::ConvolutionSpec spec_;
  Pass pass_;
  Shape output_;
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
