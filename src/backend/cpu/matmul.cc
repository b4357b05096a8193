// Matrix products: a tile per thread, each a single-threaded call of OpenBLAS. Its own threading
// is not used, because concurrent callers with different thread counts get wrong results from it.

#include <cblas.h>

#include "backend/cpu/cpu_backend.h"
#include "backend/operands.h"

namespace singa::cpu {
namespace {

/// A factor as BLAS wants it described.
struct Factor {
  const float* data;
  int64_t row_stride, column_stride;
  CBLAS_TRANSPOSE transpose;
  blasint pitch;

  explicit Factor(const Tensor& x)
      : data(x.data()), row_stride(x.strides()[0]), column_stride(x.strides()[1]) {
    const MatrixOrder order(x);
    transpose = order.by_rows ? CblasNoTrans : CblasTrans;
    pitch = static_cast<blasint>(order.pitch);
  }
};

void ApplyEpilogue(float* tile, int64_t rows, int64_t columns, int64_t pitch, const float* bias,
                   bool relu) {
  for (float* row = tile; row < tile + rows * pitch; row += pitch) {
    if (bias != nullptr) {
#pragma omp simd
      for (int64_t j = 0; j < columns; ++j) row[j] += bias[j];
    }
    if (relu) {
#pragma omp simd
      for (int64_t j = 0; j < columns; ++j) row[j] = ops::Relu{}(row[j]);
    }
  }
}

}  // namespace

void CpuBackend::MatMul(const Tensor& a, const Tensor& b, const Sink& c,
                        const ops::MatMulEpilogue& epilogue) {
  if (c.tensor.size() == 0) return;
  const Factor left(a);
  const Factor right(b);
  const int64_t m = a.shape()[0];
  const int64_t k = a.shape()[1];
  const int64_t n = b.shape()[1];
  float* const out = c.tensor.data();
  const float beta = c.adds() ? 1 : 0;
  const float* const bias = epilogue.bias.defined() ? epilogue.bias.data() : nullptr;
  const bool relu = epilogue.relu;

  // Every thread packs the whole of the factor that is not cut, so cut the larger one.
  constexpr int64_t kStrip = 8;
  const bool cut_rows = m >= n;
  const int64_t length = cut_rows ? m : n;
  team_.For((length + kStrip - 1) / kStrip, k * std::min(m, n), [=](Part part) {
    const int64_t begin = part.begin * kStrip;
    const int64_t size = std::min(part.end * kStrip, length) - begin;
    const int64_t row = cut_rows ? begin : 0;
    const int64_t column = cut_rows ? 0 : begin;
    const auto rows = static_cast<blasint>(cut_rows ? size : m);
    const auto columns = static_cast<blasint>(cut_rows ? n : size);
    float* tile = out + row * n + column;
    const ScopedThreadCount single(1);
    cblas_sgemm(CblasRowMajor, left.transpose, right.transpose, rows, columns,
                static_cast<blasint>(k), 1, left.data + row * left.row_stride, left.pitch,
                right.data + column * right.column_stride, right.pitch, beta, tile,
                static_cast<blasint>(n));
    ApplyEpilogue(tile, rows, columns, n, bias != nullptr ? bias + column : nullptr, relu);
  });
}

void CpuBackend::BatchedMatMul(const Tensor& a, const Tensor& b, const Sink& c) {
  const auto first = [](const Tensor& x) { return x.Select(0, 0).Select(0, 0); };
  const Factor left(first(a));
  const Factor right(first(b));
  const Factor product(first(c.tensor));
  const int64_t inner = a.shape()[1];
  const auto m = static_cast<blasint>(a.shape()[2]);
  const auto k = static_cast<blasint>(a.shape()[3]);
  const auto n = static_cast<blasint>(b.shape()[3]);
  const float beta = c.adds() ? 1 : 0;
  team_.For(a.shape()[0] * inner, int64_t{m} * k * n / 8 + 1, [&](Part part) {
    const ScopedThreadCount single(1);
    for (int64_t i = part.begin; i < part.end; ++i) {
      const auto matrix = [&](const Tensor& x) {
        return static_cast<float*>(x.address()) + i / inner * x.strides()[0] +
               i % inner * x.strides()[1];
      };
      cblas_sgemm(CblasRowMajor, left.transpose, right.transpose, m, n, k, 1, matrix(a), left.pitch,
                  matrix(b), right.pitch, beta, matrix(c.tensor), product.pitch);
    }
  });
}

}  // namespace singa::cpu
