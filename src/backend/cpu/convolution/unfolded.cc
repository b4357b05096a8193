// A convolution as one matrix product for each band of images. A row of the unfolded matrix is one
// window, in the order of a channels-last filter. Windows of one pixel need no copy at all.

#include "backend/cpu/convolution/kernel.h"
#include "backend/cpu/cpu_backend.h"
#include "backend/cpu/vector.h"
#include "core/tensor_access.h"

namespace singa::cpu {
namespace {

/// Each band has the filters packed again, so it needs many rows. Beyond that it should stay
/// cached.
constexpr int64_t kLeastBandRows = 512;
constexpr int64_t kBandFloats = 1 << 19;

/// The rows [begin, end) of a dense tensor, taken as a matrix of that width.
Tensor RowsOf(const Tensor& x, int64_t width, int64_t begin, int64_t end) {
  return TensorAccess::View(x, {end - begin, width}, {width, 1}, begin * width);
}

class Unfolded final : public ConvolutionKernel {
 public:
  Unfolded(CpuBackend& backend, const ops::ConvolutionSpec& spec, Pass pass)
      : backend_(backend),
        spec_(spec),
        pass_(pass),
        output_(spec.OutputShape()),
        depth_(spec.FilterShape().Sample().elements()),
        pixels_(output_[2] * output_[3]),
        in_place_(IsPointwise(spec)) {
    const int64_t images = spec.input[0];
    const int64_t wanted = CeilDivide(std::max(kLeastBandRows, kBandFloats / depth_), pixels_);
    band_ = in_place_ ? images : CeilDivide(images, CeilDivide(images, wanted));
  }

  size_t scratch_bytes() const override {
    return in_place_ ? 0 : band_ * pixels_ * depth_ * sizeof(float);
  }

  void Run(const Operands& operands) override {
    const auto& [first, second, bias, result, scratch] = operands;
    const int64_t filters = spec_.filters;
    for (int64_t begin = 0; begin < spec_.input[0]; begin += band_) {
      const int64_t end = std::min(begin + band_, spec_.input[0]);
      const auto band_of = [&](const Tensor& y) {
        return RowsOf(y, filters, begin * pixels_, end * pixels_);
      };
      const Tensor& x = pass_ == Pass::kInputGradient ? result.tensor : first;
      const Tensor windows = in_place_ ? RowsOf(x, depth_, 0, end * pixels_)
                                       : scratch.Carve(0, {(end - begin) * pixels_, depth_});
      if (!in_place_ && pass_ != Pass::kInputGradient) Unfold(x.data(), begin, end, windows.data());

      if (pass_ == Pass::kForward) {
        backend_.MatMul(windows, RowsOf(second, depth_, 0, filters).Transpose(),
                        {band_of(result.tensor)}, {bias, spec_.relu});
      } else if (pass_ == Pass::kFilterGradient) {
        const Write write = begin > 0 ? Write::kAdd : result.write;
        backend_.MatMul(band_of(second).Transpose(), windows,
                        {RowsOf(result.tensor, depth_, 0, filters), write}, {});
      } else {
        const Write write = in_place_ ? result.write : Write::kOverwrite;
        backend_.MatMul(band_of(first), RowsOf(second, depth_, 0, filters), {windows, write}, {});
        if (!in_place_) Fold(windows.data(), begin, end, result);
      }
    }
  }

 private:
  /// Fills the windows of the images [begin, end).
  void Unfold(const float* x, int64_t begin, int64_t end, float* windows) const {
    backend_.loops().For((end - begin) * pixels_, depth_, [=, this](Part part) {
      const auto [down, across] = spec_.window;
      const int64_t channels = spec_.input[1];
      const int64_t height = spec_.input[2];
      const int64_t width = spec_.input[3];
      float* to = windows + part.begin * depth_;
      for (int64_t row = part.begin; row < part.end; ++row) {
        const float* const image = x + (begin + row / pixels_) * height * width * channels;
        const int64_t top = row % pixels_ / output_[3] * down.stride - down.pad;
        const int64_t left = row % output_[3] * across.stride - across.pad;
        for (int64_t line = top; line < top + down.span(); line += down.dilation) {
          for (int64_t at = left; at < left + across.span();
               at += across.dilation, to += channels) {
            if (line < 0 || line >= height || at < 0 || at >= width) {
              std::fill_n(to, channels, 0.0F);
            } else {
              std::copy_n(image + (line * width + at) * channels, channels, to);
            }
          }
        }
      }
    });
  }

  /// The reverse, which sums. A thread takes whole rows of dx.
  void Fold(const float* windows, int64_t begin, int64_t end, const Sink& dx) const {
    const int64_t height = spec_.input[2];
    const int64_t row_size = spec_.input[3] * spec_.input[1];
    float* const out = dx.tensor.data() + begin * height * row_size;
    backend_.loops().For(
        (end - begin) * height, output_[3] * depth_, [=, this, adds = dx.adds()](Part part) {
          const ops::Sweep down = spec_.window.y;
          for (int64_t row = part.begin; row < part.end; ++row) {
            if (!adds) std::fill_n(out + row * row_size, row_size, 0.0F);
            for (int64_t i = 0; i < down.kernel; ++i) {
              const int64_t top = row % height + down.pad - i * down.dilation;
              if (top < 0 || top % down.stride != 0 || top / down.stride >= output_[2]) continue;
              const int64_t window = row / height * pixels_ + top / down.stride * output_[3];
              AddLine(windows + window * depth_ + i * (depth_ / down.kernel), out + row * row_size);
            }
          }
        });
  }

  /// Adds one line of each window in a row of them.
  void AddLine(const float* lines, float* dx) const {
    const ops::Sweep across = spec_.window.x;
    const int64_t channels = spec_.input[1];
    for (int64_t column = 0; column < output_[3]; ++column, lines += depth_) {
      for (int64_t j = 0; j < across.kernel; ++j) {
        const int64_t at = column * across.stride - across.pad + j * across.dilation;
        if (at < 0 || at >= spec_.input[3]) continue;
#pragma omp simd
        for (int64_t c = 0; c < channels; ++c) dx[at * channels + c] += lines[j * channels + c];
      }
    }
  }

  CpuBackend& backend_;
  ops::ConvolutionSpec spec_;
  Pass pass_;
  Shape output_;
  int64_t depth_;   ///< The floats in a window.
  int64_t pixels_;  ///< Of one image of the output.
  bool in_place_;
  int64_t band_;  ///< In images.
};

}  // namespace

bool IsPointwise(const ops::ConvolutionSpec& spec) {
  const auto stays = [](const ops::Sweep& sweep) {
    return sweep.kernel == 1 && sweep.stride == 1 && sweep.pad == 0;
  };
  return stays(spec.window.y) && stays(spec.window.x);
}

KernelPointer ByUnfolding(CpuBackend& backend, const ops::ConvolutionSpec& spec, Pass pass) {
  return std::make_unique<Unfolded>(backend, spec, pass);
}

}  // namespace singa::cpu
