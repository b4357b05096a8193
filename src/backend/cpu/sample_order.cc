// Kernels that follow each sample's row-major order, whichever way the batch lies in memory.

#include <algorithm>
#include <array>

#include "backend/cpu/cpu_backend.h"
#include "backend/cpu/philox.h"
#include "backend/operands.h"

namespace singa::cpu {
namespace {

template <typename Raw>
void StandardizeAs(const ParallelLoops& loops, const Raw* x, const float* mean,
                   const float* deviation, const Tensor& output) {
  const Planes batch(output);
  float* const y = output.data();
  loops.For(batch.samples, batch.sample_size(), [=](Part part) {
    WithConstant(batch.planes == 1, [&](auto contiguous) {
      const int64_t step = contiguous ? 1 : batch.planes;
      for (int64_t n = part.begin; n < part.end; ++n) {
        for (int64_t plane = 0; plane < batch.planes; ++plane) {
          const int64_t first = plane * batch.cells;
          const Raw* in = x + n * batch.sample_size() + first;
          float* out = y + n * batch.sample_size() + plane;
#pragma omp simd
          for (int64_t i = 0; i < batch.cells; ++i) {
            out[i * step] = (static_cast<float>(in[i]) - mean[first + i]) / deviation[first + i];
          }
        }
      }
    });
  });
}

/// The random words of a run of consecutive elements.
class RandomRun {
 public:
  static constexpr int64_t kLength = 256;

  /// Returns the words of `count` <= kLength elements from `first` on.
  const uint32_t* Draw(InstructionSet set, uint64_t key, uint64_t step, int64_t first,
                       int64_t count) {
    DrawBlocks(set, key, step, first / 4, (first % 4 + count + 3) / 4, words_.data());
    return words_.data() + first % 4;
  }

 private:
  std::array<uint32_t, kLength + 4 * (1 + kSpareBlocks)> words_{};
};

}  // namespace

void CpuBackend::Standardize(const Tensor& x, const Tensor& mean, const Tensor& deviation,
                             const Tensor& y) {
  if (x.dtype() == DType::kUInt8) {
    StandardizeAs(loops_, x.data<uint8_t>(), mean.data(), deviation.data(), y);
  } else {
    StandardizeAs(loops_, x.data<float>(), mean.data(), deviation.data(), y);
  }
}

void CpuBackend::Dropout(const ops::DropoutSpec& spec, const Tensor& x, const Sink& y) {
  const Planes batch(x);
  const float* const in = x.data();
  float* const out = y.tensor.data();
  const bool add = y.adds();
  const uint64_t key = spec.key;
  const int64_t step = spec.clock.data<int64_t>()[0];
  const int64_t first_row = spec.clock.data<int64_t>()[1];
  const uint32_t threshold = spec.threshold();
  const float scale = spec.scale();
  const ops::Stripe stripe = spec.stripe;
  const InstructionSet set = loops_.set();
  loops_.For(batch.samples, 8 * batch.sample_size(), [=](Part part) {
    RandomRun random;
    for (int64_t row = part.begin * batch.planes; row < part.end * batch.planes; ++row) {
      const int64_t origin = row / batch.planes * batch.sample_size() + row % batch.planes;
      const int64_t first = first_row * batch.sample_size() + row * batch.cells;
      for (int64_t cell = 0, count = 0; cell < batch.cells; cell += count) {
        count = std::min({RandomRun::kLength, batch.cells - cell, stripe.Adjacent(first + cell)});
        const uint32_t* words = random.Draw(set, key, step, stripe.Place(first + cell), count);
        WithConstant(batch.planes == 1 && !add, [&](auto plain) {
#pragma omp simd
          for (int64_t i = 0; i < count; ++i) {
            const int64_t at = origin + (cell + i) * (plain ? 1 : batch.planes);
            Put(!plain && add, out[at], in[at] * (words[i] >= threshold ? scale : 0));
          }
        });
      }
    }
  });
}

}  // namespace singa::cpu
