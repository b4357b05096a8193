// Local response normalisation. With s = k + alpha / size * (the windowed sum of x^2):
//   y  = x s^-beta
//   dx = dy s^-beta - 2 beta alpha / size * x * (the windowed sum of dy x s^(-beta - 1))

#include <cmath>

#include "backend/cpu/cpu_backend.h"

namespace singa::cpu {
namespace {

class CpuLrn final : public ops::LrnPlan {
 public:
  CpuLrn(ParallelLoops loops, const ops::LrnSpec& spec)
      : loops_(loops),
        spec_(spec),
        channels_(spec.input[1]),
        pixels_(spec.input.elements() / channels_),
        reach_(spec.size / 2),
        pitch_(channels_ + 2 * reach_),
        block_(std::max<int64_t>(1, kBlockFloats / pitch_)),
        buffer_floats_(static_cast<int64_t>(AlignUp(block_ * pitch_ + 2 * reach_))) {}

  size_t scratch_bytes() const override {
    return loops_.threads() * kBuffers * buffer_floats_ * sizeof(float);
  }

  void Forward(const Tensor& x, const Tensor& y, const Workspace& workspace) override {
    ForEachBlock(workspace, [this, in = x.data(), out = y.data()](const Block& block) {
      FindPowers(block, in);
      ForEachElement(block, [&](int64_t i, int64_t j) { out[i] = in[i] * block.powers[j]; });
    });
  }

  void Backward(const Tensor& x, const Tensor& dy, const Sink& dx,
                const Workspace& workspace) override {
    const float factor = 2 * spec_.beta * spec_.alpha / static_cast<float>(spec_.size);
    ForEachBlock(workspace, [this, factor, in = x.data(), grad = dy.data(), out = dx.tensor.data(),
                             add = dx.adds()](const Block& block) {
      FindPowers(block, in);
      ForEachElement(block, [&](int64_t i, int64_t j) {
        block.terms[j + reach_] = grad[i] * in[i] * block.powers[j] / block.sums[j];
      });
      SumWindows(block);
      WithConstant(add, [&](auto adds) {
        ForEachElement(block, [&](int64_t i, int64_t j) {
          Put(adds, out[i], grad[i] * block.powers[j] - factor * in[i] * block.sums[j]);
        });
      });
    });
  }

 private:
  static constexpr int64_t kBlockFloats = 1024;
  static constexpr int64_t kBuffers = 3;

  /// A few pixels, spread `pitch_` apart in three buffers. The zeros between the pixels of `terms`
  /// end each window, so that the sums and powers are plain loops over the whole block.
  struct Block {
    int64_t first, pixels;
    float *terms, *sums, *powers;
  };

  template <typename Kernel>
  void ForEachBlock(const Workspace& workspace, const Kernel& kernel) const {
    auto* const scratch = static_cast<float*>(workspace.scratch.address());
    loops_.For(pixels_, 8 * channels_, [this, scratch, kernel](Part part) {
      float* terms = scratch + part.index * kBuffers * buffer_floats_;
      std::fill_n(terms, buffer_floats_, 0.0F);
      for (int64_t first = part.begin; first < part.end; first += block_) {
        kernel(Block{first, std::min(block_, part.end - first), terms, terms + buffer_floats_,
                     terms + 2 * buffer_floats_});
      }
    });
  }

  /// Calls `visit(offset in the tensors, offset in the buffers)`.
  template <typename Visit>
  void ForEachElement(const Block& block, const Visit& visit) const {
    for (int64_t pixel = 0; pixel < block.pixels; ++pixel) {
      const int64_t i = (block.first + pixel) * channels_;
      const int64_t j = pixel * pitch_;
#pragma omp simd
      for (int64_t c = 0; c < channels_; ++c) visit(i + c, j + c);
    }
  }

  void SumWindows(const Block& block) const {
    const int64_t length = block.pixels * pitch_;
    std::copy_n(block.terms, length, block.sums);
    for (int64_t shift = 1; shift < spec_.size; ++shift) {
#pragma omp simd
      for (int64_t j = 0; j < length; ++j) block.sums[j] += block.terms[j + shift];
    }
  }

  /// Leaves s in `sums` and s^-beta in `powers`.
  void FindPowers(const Block& block, const float* x) const {
    ForEachElement(block, [&](int64_t i, int64_t j) { block.terms[j + reach_] = x[i] * x[i]; });
    SumWindows(block);
    const float k = spec_.k;
    const float scale = spec_.alpha / static_cast<float>(spec_.size);
    const float beta = spec_.beta;
    // Nearly every net uses 3/4, for which two square roots are enough.
    WithConstant(beta == 0.75F, [&](auto by_roots) {
#pragma omp simd
      for (int64_t j = 0; j < block.pixels * pitch_; ++j) {
        const float s = k + scale * block.sums[j];
        block.sums[j] = s;
        block.powers[j] = by_roots ? std::sqrt(std::sqrt(s)) / s : ops::Exp(-beta * ops::Log(s));
      }
    });
  }

  ParallelLoops loops_;
  ops::LrnSpec spec_;
  int64_t channels_, pixels_, reach_, pitch_, block_, buffer_floats_;
};

}  // namespace

std::unique_ptr<ops::LrnPlan> CpuBackend::PlanLrn(const ops::LrnSpec& spec) {
  return std::make_unique<CpuLrn>(loops_, spec);
}

}  // namespace singa::cpu
