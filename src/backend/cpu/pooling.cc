// Pooling of channels-last images. Every inner loop runs along the channels.

#include <array>
#include <limits>

#include "backend/cpu/cpu_backend.h"
#include "backend/operands.h"

namespace singa::cpu {
namespace {

using Method = ops::PoolingSpec::Method;

/// One window of one image, for a block of channels.
struct Patch {
  int64_t input;   ///< The offset of its first cell.
  int64_t output;  ///< The offset of its result.
  int64_t rows, columns, padded_cells;
  int64_t row_pitch, column_pitch;

  /// Calls `visit(number, offset)` for each cell, in row-major order.
  template <typename Visit>
  void ForEachCell(const Visit& visit) const {
    int32_t number = 0;
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = 0; column < columns; ++column) {
        visit(number++, input + row * row_pitch + column * column_pitch);
      }
    }
  }
};

struct Geometry {
  ops::Window window;
  Shape input, output;

  int64_t row_cost() const { return output[3] * output[1] * window.y.kernel * window.x.kernel; }

  /// Calls `kernel(patch, width)` for the output rows [begin, end) of the whole batch. `width` is a
  /// compile-time number of channels, so that the kernel's state stays in registers.
  template <typename Kernel>
  void ForEachPatch(int64_t begin, int64_t end, const Kernel& kernel) const {
    const int64_t channels = input[1];
    for (int64_t row = begin; row < end; ++row) {
      const WindowRange y(window.y, input[2], row % output[2]);
      const int64_t first_cell = (row / output[2] * input[2] + y.begin) * input[3];
      for (int64_t column = 0; column < output[3]; ++column) {
        const WindowRange x(window.x, input[3], column);
        Patch patch{.input = (first_cell + x.begin) * channels,
                    .output = (row * output[3] + column) * channels,
                    .rows = y.end - y.begin,
                    .columns = x.end - x.begin,
                    .padded_cells = y.padded * x.padded,
                    .row_pitch = input[3] * channels,
                    .column_pitch = channels};
        int64_t left = channels;
        const auto blocks_of = [&](auto width) {
          for (; left >= width; left -= width, patch.input += width, patch.output += width) {
            kernel(patch, width);
          }
        };
        blocks_of(std::integral_constant<int, 32>{});
        blocks_of(std::integral_constant<int, 8>{});
        blocks_of(std::integral_constant<int, 1>{});
      }
    }
  }
};

class CpuPooling : public ops::PoolingPlan {
 protected:
  CpuPooling(ParallelLoops loops, const ops::PoolingSpec& spec)
      : loops_(loops), geometry_{spec.window, spec.input, spec.OutputShape()} {}

  int64_t outputs() const { return geometry_.output.elements(); }

  template <typename Kernel>
  void Gather(const Kernel& kernel) const {
    const Geometry g = geometry_;
    loops_.For(g.output[0] * g.output[2], g.row_cost(),
               [g, kernel](Part part) { g.ForEachPatch(part.begin, part.end, kernel); });
  }

  /// For a kernel that adds into `dx`. Windows may overlap, so a thread takes whole images.
  template <typename Kernel>
  void Scatter(const Sink& dx, const Kernel& kernel) const {
    const Geometry g = geometry_;
    const int64_t size = g.input.Sample().elements();
    float* const cleared = dx.adds() ? nullptr : dx.tensor.data();
    loops_.For(g.output[0], g.output[2] * g.row_cost(), [=](Part part) {
      for (int64_t image = part.begin; image < part.end; ++image) {
        if (cleared != nullptr) std::fill_n(cleared + image * size, size, 0.0F);
        g.ForEachPatch(image * g.output[2], (image + 1) * g.output[2], kernel);
      }
    });
  }

 private:
  ParallelLoops loops_;
  Geometry geometry_;
};

/// Saves the number of each window's winning cell as an `Index`.
template <typename Index>
class MaxPooling final : public CpuPooling {
 public:
  MaxPooling(ParallelLoops loops, const ops::PoolingSpec& spec)
      : CpuPooling(loops, spec), backward_(spec.backward) {}

  size_t saved_bytes() const override { return backward_ ? outputs() * sizeof(Index) : 0; }

  void Forward(const Tensor& x, const Tensor& y, const Workspace& workspace) override {
    auto* const winners = backward_ ? static_cast<Index*>(workspace.saved.address()) : nullptr;
    Gather([in = x.data(), out = y.data(), winners](const Patch& patch, auto width) {
      std::array<float, width()> best;
      std::array<int32_t, width()> winner{};
      best.fill(-std::numeric_limits<float>::infinity());
      patch.ForEachCell([&](int32_t number, int64_t offset) {
#pragma omp simd
        for (int c = 0; c < width(); ++c) {
          const float value = in[offset + c];
          const bool wins = (value > best[c]) | (value != value);  // NaN must not get lost.
          best[c] = wins ? value : best[c];
          winner[c] = wins ? number : winner[c];
        }
      });
#pragma omp simd
      for (int c = 0; c < width(); ++c) out[patch.output + c] = best[c];
      if (winners == nullptr) return;
#pragma omp simd
      for (int c = 0; c < width(); ++c) winners[patch.output + c] = static_cast<Index>(winner[c]);
    });
  }

  void Backward(const Tensor& dy, const Sink& dx, const Workspace& workspace) override {
    const auto* const winners = static_cast<const Index*>(workspace.saved.address());
    Scatter(dx, [in = dy.data(), out = dx.tensor.data(), winners](const Patch& patch, auto width) {
      std::array<int32_t, width()> winner;
#pragma omp simd
      for (int c = 0; c < width(); ++c) winner[c] = winners[patch.output + c];
      patch.ForEachCell([&](int32_t number, int64_t offset) {
#pragma omp simd
        for (int c = 0; c < width(); ++c) {
          const float grad = in[patch.output + c];
          out[offset + c] += winner[c] == number ? grad : 0;
        }
      });
    });
  }

 private:
  bool backward_;
};

class AveragePooling final : public CpuPooling {
 public:
  AveragePooling(ParallelLoops loops, const ops::PoolingSpec& spec)
      : CpuPooling(loops, spec), share_{spec.method == Method::kAverage} {}

  void Forward(const Tensor& x, const Tensor& y, const Workspace& /*workspace*/) override {
    Gather([in = x.data(), out = y.data(), share = share_](const Patch& patch, auto width) {
      std::array<float, width()> sum{};
      patch.ForEachCell([&](int32_t, int64_t offset) {
#pragma omp simd
        for (int c = 0; c < width(); ++c) sum[c] += in[offset + c];
      });
      const float factor = share(patch);
#pragma omp simd
      for (int c = 0; c < width(); ++c) out[patch.output + c] = factor * sum[c];
    });
  }

  void Backward(const Tensor& dy, const Sink& dx, const Workspace& /*workspace*/) override {
    Scatter(dx, [in = dy.data(), out = dx.tensor.data(), share = share_](const Patch& patch,
                                                                         auto width) {
      const float factor = share(patch);
      patch.ForEachCell([&](int32_t, int64_t offset) {
#pragma omp simd
        for (int c = 0; c < width(); ++c) out[offset + c] += factor * in[patch.output + c];
      });
    });
  }

 private:
  /// The weight of each cell in a window's average.
  struct Share {
    bool counts_padding;
    float operator()(const Patch& patch) const {
      return 1 /
             static_cast<float>(counts_padding ? patch.padded_cells : patch.rows * patch.columns);
    }
  };

  Share share_;
};

}  // namespace

std::unique_ptr<ops::PoolingPlan> CpuBackend::PlanPooling(const ops::PoolingSpec& spec) {
  if (spec.method != Method::kMax) return std::make_unique<AveragePooling>(loops_, spec);
  if (spec.window.y.kernel * spec.window.x.kernel <= 256) {
    return std::make_unique<MaxPooling<uint8_t>>(loops_, spec);
  }
  return std::make_unique<MaxPooling<int32_t>>(loops_, spec);
}

}  // namespace singa::cpu
