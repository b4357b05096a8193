// The loop that applies a formula to tensors of any strides.

#include <algorithm>

#include "backend/cpu/cpu_backend.h"
#include "backend/loop_nest.h"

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
void Map(const Team& team, Formula formula, const Tensor& a, const Tensor& b, const Sink& y) {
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
    team.For(size, nest.sums ? 0 : 1, [=](Part part) { walk(part.begin, part.end); });
    return;
  }
  constexpr int64_t kStrip = 32;
  const int64_t columns = nest.axes[0].size;
  team.For((columns + kStrip - 1) / kStrip, size / columns * kStrip, [=](Part part) {
    for (int64_t row = 0; row < size; row += columns)
      walk(row + part.begin * kStrip, row + std::min(part.end * kStrip, columns));
  });
}

}  // namespace

void CpuBackend::Fill(const Tensor& y, float value) {
  Map(team_, [value](float, float) { return value; }, y, y, {y});
}

void CpuBackend::Copy(const Tensor& x, const Sink& y) {
  Map(team_, [](float value, float) { return value; }, x, x, y);
}

void CpuBackend::Unary(const ops::UnaryFormula& formula, const Tensor& x, const Tensor& y) {
  std::visit([&](auto f) { Map(team_, [f](float value, float) { return f(value); }, x, x, {y}); },
             formula);
}

void CpuBackend::UnaryBackward(const ops::UnaryFormula& formula, const Tensor& value,
                               const Tensor& dy, const Sink& dx) {
  std::visit(
      [&](auto f) {
        Map(team_, [f](float v, float grad) { return f.Backward(v, grad); }, value, dy, dx);
      },
      formula);
}

void CpuBackend::Binary(const ops::BinaryFormula& formula, const Tensor& a, const Tensor& b,
                        const Sink& y) {
  std::visit([&](auto f) { Map(team_, f, a, b, y); }, formula);
}

}  // namespace singa::cpu
