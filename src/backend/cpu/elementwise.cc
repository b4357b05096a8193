// The loop that applies a formula to tensors of any strides.

#include <algorithm>
#include <array>

#include "backend/cpu/cpu_backend.h"
#include "backend/loop_nest.h"
#include "core/dry_run_pool.h"

namespace singa::cpu {
namespace {

template <typename Formula>
void MapRun(Formula formula, bool add, Axis run, float* y, const float* a, const float* b) {
  if (run.y == 0 && add) {
    double sum = 0;
    for (int64_t i = 0; i < run.size; ++i) sum += formula(a[i * run.a], b[i * run.b]);
    *y += static_cast<float>(sum);
  } else if (run.y == 1 && run.a == 1 && run.b == 1) {
    WithConstant(add, [&](auto adds) {
#pragma omp simd
      for (int64_t i = 0; i < run.size; ++i) Put(adds, y[i], formula(a[i], b[i]));
    });
  } else if (std::is_constructible_v<ops::BinaryFormula, Formula> && run.y == 1 &&
             run.a + run.b == 1 && !add) {
    WithConstant(run.a == 1, [&, fixed = run.a == 1 ? *b : *a](auto first_moves) {
#pragma omp simd
      for (int64_t i = 0; i < run.size; ++i) {
        y[i] = first_moves ? formula(a[i], fixed) : formula(fixed, b[i]);
      }
    });
  } else {
    for (int64_t i = 0; i < run.size; ++i) {
      Put(add, y[i * run.y], formula(a[i * run.a], b[i * run.b]));
    }
  }
}

/// y = formula(a, b). A formula of fewer operands is given one of its tensors twice.
template <typename Formula>
void Map(const ParallelLoops& loops, Formula formula, const Tensor& a, const Tensor& b,
         const Sink& y) {
  const LoopNest nest(y.tensor, a, b);
  float* const out = y.tensor.data();
  const float* const first = a.data();
  const float* const second = b.data();
  const bool add = y.adds();
  const auto walk = [=](int64_t begin, int64_t end) {
    for (int64_t at = begin; at < end;) {
      Axis offset;
      int64_t rest = at;
      for (size_t i = 0; i < nest.rank; ++i) {
        const Axis& axis = nest.axes[i];
        const int64_t position = rest % axis.size;
        rest /= axis.size;
        offset.y += position * axis.y;
        offset.a += position * axis.a;
        offset.b += position * axis.b;
      }
      Axis run = nest.axes[0];
      run.size = std::min(run.size - at % run.size, end - at);
      MapRun(formula, add, run, out + offset.y, first + offset.a, second + offset.b);
      at += run.size;
    }
  };
  const int64_t size = y.tensor.size();
  if (!nest.sums || nest.axes[0].y == 0 || size == 0) {
    // Each sum stays on one thread, which fixes its order.
    loops.For(size, nest.sums ? 0 : 1, [=](Part part) { walk(part.begin, part.end); });
    return;
  }
  constexpr int64_t kStrip = 32;
  const int64_t columns = nest.axes[0].size;
  loops.For((columns + kStrip - 1) / kStrip, size / columns * kStrip, [=](Part part) {
    for (int64_t row = 0; row < size; row += columns)
      walk(row + part.begin * kStrip, row + std::min(part.end * kStrip, columns));
  });
}

/// Adds the rows of x to y, as the gradient of a bias does. A fixed number of runs of rows makes
/// the order of the sums independent of the threads.
void AddRows(const ParallelLoops& loops, const Axis& columns, const Axis& rows, const float* x,
             float* y) {
  constexpr int64_t kRuns = 8;
  constexpr int64_t kStrip = 1024;
  for (int64_t first = 0; first < columns.size; first += kStrip) {
    const int64_t width = std::min(kStrip, columns.size - first);
    alignas(64) std::array<std::array<float, kStrip>, kRuns> sums;
    loops.For(kRuns, rows.size / kRuns * width / 2, [=, &sums](Part part) {
      const int64_t pitch = rows.a;
      for (int64_t run = part.begin; run < part.end; ++run) {
        float* const sum = sums[run].data();
        std::fill_n(sum, width, 0.0F);
        const float* in = x + first + rows.size * run / kRuns * pitch;
        int64_t left = rows.size * (run + 1) / kRuns - rows.size * run / kRuns;
        for (; left >= 4; left -= 4, in += 4 * pitch) {
#pragma omp simd
          for (int64_t j = 0; j < width; ++j)
            sum[j] += (in[j] + in[pitch + j]) + (in[2 * pitch + j] + in[3 * pitch + j]);
        }
        for (; left > 0; --left, in += pitch) {
#pragma omp simd
          for (int64_t j = 0; j < width; ++j) sum[j] += in[j];
        }
      }
    });
    for (const auto& sum : sums) {
      for (int64_t j = 0; j < width; ++j) y[first + j] += sum[j];
    }
  }
}

}  // namespace

void CpuBackend::Fill(const Tensor& y, float value) {
  if (dry_run_ && value == 0 && DryRunPool::Spares(y)) return;
  Map(loops_, [value](float, float) { return value; }, y, y, {y});
}

void CpuBackend::Copy(const Tensor& x, const Sink& y) {
  const LoopNest nest(y.tensor, x, x);
  const Axis& columns = nest.axes[0];
  const Axis& rows = nest.axes[1];
  if (nest.rank == 2 && columns.y == 1 && columns.a == 1 && rows.y == 0 && rows.size > 1) {
    AddRows(loops_, columns, rows, x.data(), y.tensor.data());
    return;
  }
  Map(loops_, [](float value, float) { return value; }, x, x, y);
}

void CpuBackend::Unary(const ops::UnaryFormula& formula, const Tensor& x, const Tensor& y) {
  std::visit([&](auto f) { Map(loops_, [f](float value, float) { return f(value); }, x, x, {y}); },
             formula);
}

void CpuBackend::UnaryBackward(const ops::UnaryFormula& formula, const Tensor& value,
                               const Tensor& dy, const Sink& dx) {
  std::visit([&](auto f) { Map(loops_, ops::BackwardOf<decltype(f)>{f}, value, dy, dx); }, formula);
}

void CpuBackend::Binary(const ops::BinaryFormula& formula, const Tensor& a, const Tensor& b,
                        const Sink& y) {
  std::visit([&](auto f) { Map(loops_, f, a, b, y); }, formula);
}

}  // namespace singa::cpu
