// Matrix products: a tile per thread, each a single-threaded call of oneDNN or OpenBLAS. The
// latter's own threading gives wrong results to concurrent callers with different thread counts.

#include <cblas.h>
#include <dnnl.h>

#include "backend/cpu/cpu_backend.h"
#include "backend/operands.h"

namespace singa::cpu {
namespace {

/// A matrix as BLAS wants it described.
struct Matrix {
  float* data;
  int64_t row_stride, column_stride;
  MatrixOrder order;

  explicit Matrix(const Tensor& x)
      : data(x.data()), row_stride(x.strides()[0]), column_stride(x.strides()[1]), order(x) {}

  /// The same layout, from so many elements further on.
  Matrix Shifted(int64_t elements) const {
    Matrix shifted = *this;
    shifted.data += elements;
    return shifted;
  }
};

/// c [m, n] = a [m, k] b [k, n] + beta c, on the calling thread.
void Multiply(bool wide, int64_t m, int64_t n, int64_t k, const Matrix& a, const Matrix& b,
              float beta, const Matrix& c) {
  const ScopedThreadCount single(1);
  // oneDNN does not copy small factors, which makes it up to twice as fast. It also reads a long
  // transposed `a` in place, which makes it up to half as fast.
  constexpr int64_t kLongestTransposed = 256;
  if (wide && k > 0 && (a.order.by_rows || k <= kLongestTransposed) &&
      dnnl_sgemm(a.order.by_rows ? 'N' : 'T', b.order.by_rows ? 'N' : 'T', m, n, k, 1, a.data,
                 a.order.pitch, b.data, b.order.pitch, beta, c.data, c.order.pitch) == dnnl_success)
    return;
  const auto narrow = [](int64_t size) { return static_cast<blasint>(size); };
  cblas_sgemm(CblasRowMajor, a.order.by_rows ? CblasNoTrans : CblasTrans,
              b.order.by_rows ? CblasNoTrans : CblasTrans, narrow(m), narrow(n), narrow(k), 1,
              a.data, narrow(a.order.pitch), b.data, narrow(b.order.pitch), beta, c.data,
              narrow(c.order.pitch));
}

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
  const Matrix left(a);
  const Matrix right(b);
  const Matrix product(c.tensor);
  const int64_t m = a.shape()[0];
  const int64_t k = a.shape()[1];
  const int64_t n = b.shape()[1];
  const float beta = c.adds() ? 1 : 0;
  const float* const bias = epilogue.bias.defined() ? epilogue.bias.data() : nullptr;
  const bool relu = epilogue.relu;
  const bool wide = team_.wide();

  // Every thread packs the whole of the factor that is not cut, so cut the larger one.
  constexpr int64_t kStrip = 8;
  const bool cut_rows = m >= n;
  const int64_t length = cut_rows ? m : n;
  team_.For((length + kStrip - 1) / kStrip, k * std::min(m, n), [=](Part part) {
    const int64_t begin = part.begin * kStrip;
    const int64_t size = std::min(part.end * kStrip, length) - begin;
    const int64_t row = cut_rows ? begin : 0;
    const int64_t column = cut_rows ? 0 : begin;
    const int64_t rows = cut_rows ? size : m;
    const int64_t columns = cut_rows ? n : size;
    const Matrix tile = product.Shifted(row * n + column);
    Multiply(wide, rows, columns, k, left.Shifted(row * left.row_stride),
             right.Shifted(column * right.column_stride), beta, tile);
    ApplyEpilogue(tile.data, rows, columns, n, bias != nullptr ? bias + column : nullptr, relu);
  });
}

void CpuBackend::BatchedMatMul(const Tensor& a, const Tensor& b, const Sink& c) {
  const auto first = [](const Tensor& x) { return x.Select(0, 0).Select(0, 0); };
  const Matrix left(first(a));
  const Matrix right(first(b));
  const Matrix product(first(c.tensor));
  const int64_t inner = a.shape()[1];
  const int64_t m = a.shape()[2];
  const int64_t k = a.shape()[3];
  const int64_t n = b.shape()[3];
  const float beta = c.adds() ? 1 : 0;
  team_.For(a.shape()[0] * inner, m * k * n / 8 + 1, [&](Part part) {
    for (int64_t i = part.begin; i < part.end; ++i) {
      const auto start = [&](const Tensor& x) {
        return i / inner * x.strides()[0] + i % inner * x.strides()[1];
      };
      Multiply(team_.wide(), m, n, k, left.Shifted(start(a)), right.Shifted(start(b)), beta,
               product.Shifted(start(c.tensor)));
    }
  });
}

}  // namespace singa::cpu
