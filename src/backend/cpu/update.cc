#include <array>
#include <cmath>

#include "backend/cpu/cpu_backend.h"

namespace singa::cpu {
namespace {

class CpuUpdate final : public ops::UpdatePlan {
 public:
  CpuUpdate(ParallelLoops loops, ops::UpdateSpec spec) : loops_(loops), spec_(std::move(spec)) {}

  void Run(const ops::UpdateTensors& tensors) override {
    const ops::UpdateBuffers buffers = tensors.addresses();
    if (buffers.halted()) return;
    std::visit(
        [&](auto rule) {
          loops_.For(tensors.values.size(), 2, [=, this](Part part) {
            for (ops::UpdateSegment segment : spec_.segments) {
              segment.begin = std::max(segment.begin, part.begin);
              segment.end = std::min(segment.end, part.end);
              Update(rule, segment, buffers);
            }
          });
        },
        spec_.rule);
  }

 private:
  template <typename Rule>
  void Update(Rule rule, ops::UpdateSegment segment, ops::UpdateBuffers at) const {
    const ops::SegmentUpdate update(rule, spec_.limits, segment, at);
#pragma omp simd
    for (int64_t i = segment.begin; i < segment.end; ++i) {
      // A slot that the rule lacks is never touched, so any element can stand in for it.
      update(at.p[i], at.g[i], (Rule::kSlots > 0 ? at.h : at.p)[i],
             (Rule::kSlots > 1 ? at.u : at.p)[i]);
    }
  }

  ParallelLoops loops_;
  ops::UpdateSpec spec_;
};

}  // namespace

std::unique_ptr<ops::UpdatePlan> CpuBackend::PlanUpdate(const ops::UpdateSpec& spec) {
  return std::make_unique<CpuUpdate>(loops_, spec);
}

void CpuBackend::SquaredNorm(const Tensor& x, const Tensor& result) {
  // A fixed number of chunks makes the order of the sum independent of the threads.
  constexpr int64_t kChunks = 64;
  std::array<double, kChunks> sums{};
  const int64_t size = x.size();
  loops_.For(kChunks, size / kChunks, [size, in = x.data(), out = sums.data()](Part part) {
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
