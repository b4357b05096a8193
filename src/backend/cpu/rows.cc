// A thread takes whole rows, and a row's loops are vectorised.

#include "backend/cpu/cpu_backend.h"
#include "ops/row_kernel.h"

namespace singa::cpu {
namespace {

struct VectorLoop {
  static bool first() { return true; }

  template <typename Function>
  static void Each(int count, const Function& function) {
#pragma omp simd
    for (int j = 0; j < count; ++j) function(j);
  }

  template <typename Function>
  static float Sum(int count, const Function& function) {
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int j = 0; j < count; ++j) sum += function(j);
    return sum;
  }

  template <typename Function>
  static float Max(int count, const Function& function) {
    float most = -INFINITY;
#pragma omp simd reduction(max : most)
    for (int j = 0; j < count; ++j) {
      const float value = function(j);
      most = value > most ? value : most;
    }
    return most;
  }
};

}  // namespace

void CpuBackend::RunRows(const ops::RowKernel& kernel) {
  std::visit(
      [this]<typename Kernel>(const Kernel& rows) {
        team_.For(rows.rows, Kernel::kCost * rows.width, [rows](Part part) {
          for (int64_t row = part.begin; row < part.end; ++row) rows(row, VectorLoop());
        });
      },
      kernel.kernel);
}

}  // namespace singa::cpu
