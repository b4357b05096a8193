#include <array>
#include <cmath>

#include "backend/cpu/cpu_backend.h"

namespace singa::cpu {
namespace {

class CpuUpdate final : public ops::UpdatePlan {
 public:
  CpuUpdate(ParallelLoops loops, ops::UpdateSpec spec) : loops_(loops), spec_(std::move(spec)) {
    // The others also move an element whose gradient is zero, or change what they remember of it.
    const bool rests = (std::holds_alternative<ops::Sgd>(spec_.rule) ||
                        std::holds_alternative<ops::AdaGrad>(spec_.rule)) &&
                       spec_.limits.clamp_low <= 0 && spec_.limits.clamp_high >= 0;
    for (size_t i = 0; i < spec_.segments.size(); ++i) {
      const ops::UpdateSegment& segment = spec_.segments[i];
      const ops::UsedRows* const used = spec_.used_rows.empty() ? nullptr : spec_.used_rows[i];
      if (used != nullptr && rests && segment.decay == 0) {
        tables_.emplace_back(segment, used);
      } else {
        dense_.push_back(segment);
        dense_size_ += segment.end - segment.begin;
      }
    }
  }

  void Run(const ops::UpdateTensors& tensors) override {
    const ops::UpdateBuffers buffers = tensors.addresses();
    if (buffers.halted()) return;
    std::visit(
        [&](auto rule) {
          UpdateDense(rule, buffers);
          for (const auto& [segment, used] : tables_) UpdateRows(rule, segment, *used, buffers);
        },
        spec_.rule);
  }

 private:
  /// The threads share the elements of the segments, without the gaps between those.
  template <typename Rule>
  void UpdateDense(Rule rule, ops::UpdateBuffers buffers) const {
    loops_.For(dense_size_, 2, [=, this](Part part) {
      int64_t before = 0;
      for (const ops::UpdateSegment& whole : dense_) {
        ops::UpdateSegment own = whole;
        own.begin = std::max(whole.begin, whole.begin + part.begin - before);
        own.end = std::min(whole.end, whole.begin + part.end - before);
        Update(rule, own, buffers);
        before += whole.end - whole.begin;
      }
    });
  }

  template <typename Rule>
  void UpdateRows(Rule rule, ops::UpdateSegment table, const ops::UsedRows& used,
                  ops::UpdateBuffers buffers) const {
    const std::span<const int64_t> rows = used.rows();
    loops_.For(std::ssize(rows), 2 * used.width(), [=, this, width = used.width()](Part part) {
      for (int64_t i = part.begin; i < part.end; ++i) {
        ops::UpdateSegment row = table;
        row.begin += rows[i] * width;
        row.end = row.begin + width;
        Update(rule, row, buffers);
      }
    });
  }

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
  std::vector<ops::UpdateSegment> dense_;
  int64_t dense_size_ = 0;
  std::vector<std::pair<ops::UpdateSegment, const ops::UsedRows*>> tables_;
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
