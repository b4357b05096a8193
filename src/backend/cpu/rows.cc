// A thread takes whole rows, and a row's loops are vectorised.

#include "backend/cpu/cpu_backend.h"
#include "backend/cpu/vector_loop.h"
#include "ops/rows/row_kernel.h"

namespace singa::cpu {

void CpuBackend::RunRows(const ops::RowKernel& kernel) {
  std::visit(
      [this]<typename Kernel>(const Kernel& rows) {
        loops_.For(rows.rows, Kernel::kCost * rows.width,
                   [rows, loop = VectorLoop{loops_.set()}](Part part) {
                     for (int64_t row = part.begin; row < part.end; ++row) rows(row, loop);
                   });
      },
      kernel.kernel);
}

}  // namespace singa::cpu
