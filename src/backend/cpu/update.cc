#include <array>
#include <cmath>

#include "backend/cpu/cpu_backend.h"

namespace singa::cpu {
namespace {

class CpuUpdate final : public ops::UpdatePlan {
 public:
  CpuUpdate(Team team, ops::UpdateSpec spec) : team_(team), spec_(std::move(spec)) {}

  void Run(const Tensor& values, const Tensor& grads, std::span<const Tensor> slots,
           const Tensor& clock, const Tensor& squared_norm) override {
    Buffers buffers{values.data(), grads.data()};
    if (!slots.empty()) buffers.h = slots[0].data();
    if (slots.size() > 1) buffers.u = slots[1].data();
    const ops::UpdateClock now = *static_cast<const ops::UpdateClock*>(clock.address());
    float clip = 1;
    if (spec_.clip_norm > 0) {
      clip = std::min(1.0F, spec_.clip_norm / (std::sqrt(*squared_norm.data()) + 1e-6F));
    }
    std::visit(
        [&](auto rule) {
          team_.For(values.size(), 2, [=, this](Part part) {
            for (Segment segment : spec_.segments) {
              segment.begin = std::max(segment.begin, part.begin);
              segment.end = std::min(segment.end, part.end);
              Update(rule, segment, buffers, now, clip);
            }
          });
        },
        spec_.rule);
  }

 private:
  using Segment = ops::UpdateSpec::Segment;

  struct Buffers {
    float* p;
    const float* g;
    float* h = nullptr;
    float* u = nullptr;
  };

  template <typename Rule>
  void Update(Rule rule, Segment segment, Buffers at, ops::UpdateClock now, float clip) const {
    now.rate *= segment.rate_scale;
    const float coupled = spec_.decoupled_decay ? 0 : segment.decay;
    const float shrink = spec_.decoupled_decay ? 1 - now.rate * segment.decay : 1;
    const float low = spec_.clamp_low;
    const float high = spec_.clamp_high;
#pragma omp simd
    for (int64_t i = segment.begin; i < segment.end; ++i) {
      float g = clip * at.g[i];
      g = g < low ? low : g;
      g = g > high ? high : g;
      g += coupled * at.p[i];
      at.p[i] *= shrink;
      if constexpr (Rule::kSlots == 0) {
        rule(at.p[i], g, now);
      } else if constexpr (Rule::kSlots == 1) {
        rule(at.p[i], g, now, at.h[i]);
      } else {
        rule(at.p[i], g, now, at.h[i], at.u[i]);
      }
    }
  }

  Team team_;
  ops::UpdateSpec spec_;
};

}  // namespace

std::unique_ptr<ops::UpdatePlan> CpuBackend::PlanUpdate(const ops::UpdateSpec& spec) {
  return std::make_unique<CpuUpdate>(team_, spec);
}

void CpuBackend::SquaredNorm(const Tensor& x, const Tensor& result) {
  // A fixed number of chunks makes the order of the sum independent of the threads.
  constexpr int64_t kChunks = 64;
  std::array<double, kChunks> sums{};
  const int64_t size = x.size();
  team_.For(kChunks, size / kChunks, [size, in = x.data(), out = sums.data()](Part part) {
    for (int64_t chunk = part.begin; chunk < part.end; ++chunk) {
      double sum = 0;
#pragma omp simd reduction(+ : sum)
      for (int64_t i = size * chunk / kChunks; i < size * (chunk + 1) / kChunks; ++i) {
        sum += static_cast<double>(in[i]) * in[i];
      }
      out[chunk] = sum;
    }
  });
  double total = 0;
  for (const double sum : sums) total += sum;
  *result.data() = static_cast<float>(total);
}

}  // namespace singa::cpu
