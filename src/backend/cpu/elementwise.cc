// The loop that applies a formula to tensors of any strides.

#include <algorithm>
#include <array>

#include "backend/cpu/cpu_backend.h"

namespace singa::cpu {
namespace {

/// An axis of a loop over the sink and two operands, with the stride of each.
struct Axis {
  int64_t size = 1;
  int64_t y = 0, a = 0, b = 0;
};

/// The axes from the innermost outwards, in the sink's memory order and merged where possible.
struct LoopNest {
  std::array<Axis, Shape::kMaxRank> axes{};
  size_t rank = 0;
  bool sums = false;  ///< Whether several positions share an element of the sink.

  LoopNest(const Tensor& y, const Tensor& a, const Tensor& b) {
    std::array<Axis, Shape::kMaxRank> found{};
    size_t count = 0;
    for (size_t i = y.shape().rank(); i-- > 0;) {
      if (y.shape()[i] == 1) continue;
      found[count++] = {y.shape()[i], y.strides()[i], a.strides()[i], b.strides()[i]};
      sums = sums || y.strides()[i] == 0;
    }
    const auto pace = [this](const Axis& axis) { return sums ? std::max(axis.a, axis.b) : axis.y; };
    for (size_t i = 0; i < count; ++i) {
      for (size_t j = i + 1; j < count; ++j) {
        if (pace(found[j]) < pace(found[i])) std::swap(found[i], found[j]);
      }
      Append(found[i]);
    }
  }

  void Append(const Axis& outer) {
    if (rank > 0) {
      Axis& inner = axes[rank - 1];
      if (outer.y == inner.y * inner.size && outer.a == inner.a * inner.size &&
          outer.b == inner.b * inner.size) {
        inner.size *= outer.size;
        return;
      }
    }
    axes[rank++] = outer;
  }
};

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
  // Sums stay on one thread, which fixes their order.
  team.For(y.tensor.size(), nest.sums ? 0 : 1, [=](Part part) {
    for (int64_t at = part.begin; at < part.end;) {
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
      run.size = std::min(run.size - at % run.size, part.end - at);
      MapRun(formula, add, run, out + offset.y, first + offset.a, second + offset.b);
      at += run.size;
    }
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
