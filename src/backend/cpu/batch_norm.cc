// Batch normalisation of a channels-last tensor, in two passes each way: one that sums per
// channel, and one that applies per-channel coefficients.
//
// The tensor is read as lines of several pixels, and each coefficient is repeated across a line.
// The inner loops are then long, whatever the number of channels.

#include <cmath>
#include <cstring>
#include <numeric>
#include <utility>

#include "backend/cpu/cpu_backend.h"

namespace singa::cpu {
namespace {

/// What a pass adds to the two sums of its channel, for one element.
struct Terms {
  float first, second;
};

/// The floats in a line: whole pixels and whole vectors, and about 256 where that is possible.
int64_t LineWidth(int64_t channels) {
  const int64_t unit = std::lcm(channels, int64_t{16});
  return unit * std::max<int64_t>(1, 256 / unit);
}

class CpuBatchNorm final : public ops::BatchNormPlan {
 public:
  CpuBatchNorm(ParallelLoops loops, const ops::BatchNormSpec& spec)
      : loops_(loops),
        spec_(spec),
        channels_(spec.input[1]),
        size_(spec.input.elements()),
        width_(LineWidth(channels_)),
        pitch_(static_cast<int64_t>(AlignUp(width_ * sizeof(float)) / sizeof(float))),
        lines_((size_ + width_ - 1) / width_) {}

  size_t saved_bytes() const override { return 4 * pitch_ * sizeof(float); }
  size_t scratch_bytes() const override {
    return (kSharedLines + kLinesPerThread * loops_.threads()) * pitch_ * sizeof(float);
  }

  void Forward(bool batch_statistics, const Tensor& x, const Tensor& residual,
               const ops::BatchNormParams& params, const Tensor& y,
               const Workspace& workspace) override {
    const Coefficients k = CoefficientsIn(workspace);
    const float* const in = x.data();
    if (batch_statistics) {
      GatherStatistics(in, params, k, workspace);
    } else {
      std::copy_n(params.running_mean.data(), channels_, k.mean);
      std::copy_n(params.running_variance.data(), channels_, k.inverse_deviation);
    }
    const float* const weight = params.weight.data();
    for (int64_t c = 0; c < channels_; ++c) {
      k.inverse_deviation[c] = 1 / std::sqrt(k.inverse_deviation[c] + spec_.epsilon);
      k.scale[c] = weight[c] * k.inverse_deviation[c];
    }
    std::copy_n(params.bias.data(), channels_, k.bias);
    for (float* line : {k.mean, k.scale, k.bias}) RepeatAcross(line);

    const float* const extra = spec_.residual ? residual.data() : nullptr;
    float* const out = y.data();
    const ops::Clipped rectify{spec_.relu ? 0 : -INFINITY, spec_.ceiling};
    WithConstant(spec_.residual, [&](auto has_residual) {
      ForEachElement([=](int64_t i, int64_t j) {
        const float value = k.Apply(in[i], j) + (has_residual ? extra[i] : 0);
        out[i] = rectify(value);
      });
    });
  }

  void Backward(bool batch_statistics, const Tensor& x, const Tensor& y, const Tensor& dy,
                const Sink& dx, const Sink& dweight, const Sink& dbias,
                const Workspace& workspace) override {
    const Coefficients k = CoefficientsIn(workspace);
    const float* const in = x.data();
    float* const grad = dy.data();
    Sums sums = MaskAndSum(in, y, grad, k, workspace);

    // dx = scale (g - mean(g) - xhat mean(g xhat)), where the means vanish for fixed statistics.
    float* const offset = Line(workspace, 0);
    float* const slope = Line(workspace, 1);
    for (int64_t c = 0; c < channels_; ++c) {
      const double sum_with_xhat = sums.second[c] * k.inverse_deviation[c];
      if (dweight) Put(dweight.adds(), dweight.tensor.data()[c], static_cast<float>(sum_with_xhat));
      if (dbias) Put(dbias.adds(), dbias.tensor.data()[c], static_cast<float>(sums.first[c]));
    }
    if (!dx) return;
    if (batch_statistics && spec_.reducer != nullptr) sums = SumOverGroup(sums, workspace);
    const double share = batch_statistics ? 1 / count() : 0;
    for (int64_t c = 0; c < channels_; ++c) {
      const double sum_with_xhat = sums.second[c] * k.inverse_deviation[c];
      offset[c] = static_cast<float>(share * sums.first[c]);
      slope[c] = static_cast<float>(share * sum_with_xhat * k.inverse_deviation[c]);
    }
    RepeatAcross(offset);
    RepeatAcross(slope);
    float* const out = dx.tensor.data();
    WithConstant(dx.adds(), [&](auto adds) {
      ForEachElement([=](int64_t i, int64_t j) {
        Put(adds, out[i], k.scale[j] * (grad[i] - offset[j] - (in[i] - k.mean[j]) * slope[j]));
      });
    });
  }

 private:
  /// Floats accumulate this many lines before they are added to doubles.
  static constexpr int64_t kLinesPerFlush = 64;
  static constexpr int64_t kSharedLines = 2;
  static constexpr int64_t kLinesPerThread = 6;  // Two of floats, and two of doubles.

  /// Lines that Forward saves for Backward.
  struct Coefficients {
    float *mean, *scale, *bias, *inverse_deviation;

    float Apply(float x, int64_t j) const { return (x - mean[j]) * scale[j] + bias[j]; }
  };

  struct Sums {
    double *first, *second;
  };

  double count() const { return static_cast<double>(spec_.count()); }

  Coefficients CoefficientsIn(const Workspace& workspace) const {
    auto* const base = static_cast<float*>(workspace.saved.address());
    return {base, base + pitch_, base + 2 * pitch_, base + 3 * pitch_};
  }

  float* Line(const Workspace& workspace, int64_t index) const {
    return static_cast<float*>(workspace.scratch.address()) + index * pitch_;
  }

  Sums SumsOf(const Workspace& workspace, int64_t part) const {
    void* const lines = Line(workspace, kSharedLines + kLinesPerThread * part + 2);
    auto* const first = static_cast<double*>(lines);
    return {first, first + pitch_};
  }

  void RepeatAcross(float* line) const {
    for (int64_t j = channels_; j < width_; ++j) line[j] = line[j - channels_];
  }

  /// Calls `visit(offset in the tensor, offset in a line)` for the elements of one line.
  template <typename Visit>
  void VisitLine(int64_t line, const Visit& visit) const {
    const int64_t first = line * width_;
    const int64_t length = std::min(width_, size_ - first);
#pragma omp simd
    for (int64_t j = 0; j < length; ++j) visit(first + j, j);
  }

  template <typename Visit>
  void ForEachElement(const Visit& visit) const {
    loops_.For(lines_, width_, [this, visit](Part part) {
      for (int64_t line = part.begin; line < part.end; ++line) VisitLine(line, visit);
    });
  }

  /// The sums per channel of `terms(offset in the tensor, offset in a line)`.
  template <typename Function>
  Sums SumPerChannel(const Workspace& workspace, const Function& terms) const {
    loops_.For(lines_, width_, [this, &workspace, terms](Part part) {
      float* const first = Line(workspace, kSharedLines + kLinesPerThread * part.index);
      float* const second = first + pitch_;
      const Sums sums = SumsOf(workspace, part.index);
      std::fill_n(sums.first, 2 * pitch_, 0.0);
      for (int64_t start = part.begin; start < part.end; start += kLinesPerFlush) {
        std::fill_n(first, 2 * pitch_, 0.0F);
        for (int64_t line = start; line < std::min(start + kLinesPerFlush, part.end); ++line) {
          VisitLine(line, [&](int64_t i, int64_t j) {
            const Terms term = terms(i, j);
            first[j] += term.first;
            second[j] += term.second;
          });
        }
        for (int64_t j = 0; j < 2 * pitch_; ++j) sums.first[j] += first[j];  // Both lines.
      }
    });
    const Sums total = SumsOf(workspace, 0);
    for (int part = 0; part < loops_.Parts(lines_, width_); ++part) {
      const Sums sums = SumsOf(workspace, part);
      for (int64_t j = part == 0 ? channels_ : 0; j < width_; ++j) {
        total.first[j % channels_] += sums.first[j];
        total.second[j % channels_] += sums.second[j];
      }
    }
    return total;
  }

  /// Adds the other workers' sums to those that SumPerChannel has left.
  Sums SumOverGroup(const Sums& sums, const Workspace& workspace) const {
    std::memmove(sums.first + channels_, sums.second, channels_ * sizeof(double));
    const size_t offset = (kSharedLines + 2) * pitch_ * sizeof(float);
    spec_.reducer->Sum(workspace.scratch.Carve(offset, {2 * channels_}, DType::kFloat64));
    return {sums.first, sums.first + channels_};
  }

  /// Leaves the batch's mean in `k.mean` and its variance in `k.inverse_deviation`.
  void GatherStatistics(const float* x, const ops::BatchNormParams& params, const Coefficients& k,
                        const Workspace& workspace) const {
    // Measuring from a rough mean keeps the variance exact when the mean dwarfs the spread.
    constexpr int64_t kProbes = 8;
    const int64_t pixels = size_ / channels_;
    std::fill_n(k.mean, channels_, 0.0F);
    for (int64_t probe = 0; probe < kProbes; ++probe) {
      const float* pixel = x + (pixels - 1) * probe / (kProbes - 1) * channels_;
      for (int64_t c = 0; c < channels_; ++c) k.mean[c] += pixel[c] / kProbes;
    }
    RepeatAcross(k.mean);
    Sums sums = SumPerChannel(workspace, [x, rough = k.mean](int64_t i, int64_t j) {
      const float distance = x[i] - rough[j];
      return Terms{distance, distance * distance};
    });

    if (spec_.reducer != nullptr) {
      // Each worker has a rough mean of its own, so they measure from 0, which doubles can afford.
      for (int64_t c = 0; c < channels_; ++c) {
        const double rough = std::exchange(k.mean[c], 0.0F);
        const double total = rough * static_cast<double>(pixels);
        sums.second[c] += rough * (2 * sums.first[c] + total);
        sums.first[c] += total;
      }
      sums = SumOverGroup(sums, workspace);
    }

    float* const running_mean = params.running_mean.data();
    float* const running_variance = params.running_variance.data();
    const auto blend = [momentum = spec_.momentum](float& running, double value) {
      running = static_cast<float>((1 - momentum) * running + momentum * value);
    };
    for (int64_t c = 0; c < channels_; ++c) {
      const double shift = sums.first[c] / count();
      const double variance = std::max(sums.second[c] / count() - shift * shift, 0.0);
      k.mean[c] = static_cast<float>(k.mean[c] + shift);
      k.inverse_deviation[c] = static_cast<float>(variance);
      blend(running_mean[c], k.mean[c]);
      blend(running_variance[c], variance * count() / std::max(count() - 1, 1.0));
    }
  }

  /// Takes `grad` back through the ReLU, in place, and sums it and its product with x - mean.
  Sums MaskAndSum(const float* x, const Tensor& y, float* grad, const Coefficients& k,
                  const Workspace& workspace) const {
    const auto sum = [&](auto incoming) {
      return SumPerChannel(workspace, [=](int64_t i, int64_t j) {
        const float g = incoming(i, j);
        return Terms{g, g * (x[i] - k.mean[j])};
      });
    };
    if (!spec_.relu) return sum([=](int64_t i, int64_t) { return grad[i]; });
    const ops::Clipped rectify{0, spec_.ceiling};
    if (spec_.BackwardReadsOutput()) {
      return sum([=, out = y.data()](int64_t i, int64_t) {
        return grad[i] = rectify.Backward(out[i], grad[i]);
      });
    }
    return sum([=](int64_t i, int64_t j) {
      return grad[i] = rectify.Backward(k.Apply(x[i], j), grad[i]);
    });
  }

  ParallelLoops loops_;
  ops::BatchNormSpec spec_;
  int64_t channels_, size_;
  int64_t width_;
  int64_t pitch_;  ///< The floats between two lines of a workspace.
  int64_t lines_;
};

}  // namespace

std::unique_ptr<ops::BatchNormPlan> CpuBackend::PlanBatchNorm(const ops::BatchNormSpec& spec) {
  return std::make_unique<CpuBatchNorm>(loops_, spec);
}

}  // namespace singa::cpu
