// Matrix products: a tile per thread, each by our own kernel or by a single-threaded call of
// oneDNN.

#include "backend/cpu/cpu_backend.h"
#include "backend/cpu/gemm.h"
#include "backend/cpu/onednn.h"
#include "backend/operands.h"
#include "core/bfloat16.h"

namespace singa::cpu {
namespace {

template <typename Element = float>
StridedMatrix<Element> StridedOf(const Tensor& x) {
  const MatrixOrder order(x);
  const auto* const data = static_cast<const Element*>(x.address());
  if constexpr (std::is_same_v<Element, float>) x.device_data();  // Throws for another type.
  return {data, order.by_rows ? order.pitch : 1, order.by_rows ? 1 : order.pitch};
}

void MultiplyByOneDnn(const ProductSize& size, const Strided& a, const Strided& b,
                      const Product& c) {
  const ScopedSingleThread single;
  const auto [m, n, k] = size;
  if (k == 0) {  // The strides of an empty factor do not tell its order.
    for (int64_t i = 0; i < m && !c.adds; ++i) std::fill_n(c.From(i, 0).data, n, 0.0F);
    return;
  }
  const bool a_by_rows = a.column == 1;
  const bool b_by_rows = b.column == 1;
  const int64_t a_pitch = a_by_rows ? a.row : a.column;
  const int64_t b_pitch = b_by_rows ? b.row : b.column;
  const float beta = c.adds ? 1 : 0;
  RequireSuccess(dnnl_sgemm(a_by_rows ? 'N' : 'T', b_by_rows ? 'N' : 'T', m, n, k, 1, a.data,
                            a_pitch, b.data, b_pitch, beta, c.data, c.row));
}

void ApplyEpilogue(const ProductSize& size, const Product& c) {
  for (float* row = c.data; row < c.data + size.m * c.row; row += c.row) {
    if (c.bias != nullptr) {
#pragma omp simd
      for (int64_t j = 0; j < size.n; ++j) row[j] += c.bias[j];
    }
    if (c.relu) {
#pragma omp simd
      for (int64_t j = 0; j < size.n; ++j) row[j] = ops::Relu{}(row[j]);
    }
  }
}

/// On the calling thread.
void MultiplyTile(const ParallelLoops& loops, const ProductSize& size, const Strided& a,
                  const Strided& b, const Product& c) {
  // One row or column does not make up for packing, nor fill a panel.
  if (loops.wide() && size.k > 0 && size.m > 1 && size.n > 1 &&
      Multiply(loops.set(), size, a, b, c))
    return;
  MultiplyByOneDnn(size, a, b, c);
  ApplyEpilogue(size, c);
}

/// Reads `b` once for each row of `a`, whose elements are neighbours.
void MultiplyByRows(const ProductSize& size, const Strided& a, const StridedHalves& b,
                    const Product& c) {
  for (int64_t i = 0; i < size.m; ++i) {
    const float* const left = a.From(i, 0).data;
    float* const out = c.From(i, 0).data;
    if (!c.adds) std::fill_n(out, size.n, 0.0F);
    for (int64_t p = 0; b.column == 1 && p < size.k; ++p) {
      const uint16_t* const right = b.From(p, 0).data;
#pragma omp simd
      for (int64_t j = 0; j < size.n; ++j) out[j] += left[p] * FromBFloat16(right[j]);
    }
    for (int64_t j = 0; b.column != 1 && j < size.n; ++j) {
      const uint16_t* const right = b.From(0, j).data;
      float sum = 0;
#pragma omp simd reduction(+ : sum)
      for (int64_t p = 0; p < size.k; ++p) sum += left[p] * FromBFloat16(right[p]);
      out[j] += sum;
    }
  }
}

void MultiplyTile(const ParallelLoops& loops, const ProductSize& size, const Strided& a,
                  const StridedHalves& b, const Product& c) {
  if (loops.wide() && size.m > 1 && size.n > 1 && Multiply(loops.set(), size, a, b, c)) return;
  if (loops.wide()) {
    RunAvx2([=] { MultiplyByRows(size, a, b, c); });
  } else {
    MultiplyByRows(size, a, b, c);
  }
  ApplyEpilogue(size, c);
}

/// Into how many runs `parts` threads cut the columns, so that each reads and packs the least.
int64_t ColumnCuts(const ProductSize& size, int64_t parts) {
  constexpr int64_t kPackingCost = 2;
  const auto cost = [&](int64_t cuts) {
    return CeilDivide(size.m, parts / cuts) +
           kPackingCost * RoundUp(CeilDivide(size.n, cuts), kPanel);
  };
  int64_t best = 1;
  for (int64_t cuts = 2; cuts <= std::min(parts, CeilDivide(size.n, kPanel)); ++cuts) {
    if (parts % cuts == 0 && cost(cuts) < cost(best)) best = cuts;
  }
  return best;
}

}  // namespace

bool CpuBackend::PackFactor(const Tensor& b, const Tensor& room) {
  static_assert(ops::Factor::kRowUnit % kPanel == 0);
  const int64_t k = b.shape()[0];
  const int64_t n = b.shape()[1];
  if (!loops_.wide() || k == 0) return false;
  loops_.For(CeilDivide(n, kPanel), k * kPanel,
             [=, from = StridedOf(b), to = room.data()](Part part) {
               const int64_t first = part.begin * kPanel;
               Pack(from.From(0, first), k, std::min(part.end * kPanel, n) - first, to + first * k);
             });
  return true;
}

void CpuBackend::MatMul(const Tensor& a, const ops::Factor& b, const Sink& c,
                        const ops::MatMulEpilogue& epilogue) {
  if (c.tensor.size() == 0) return;
  const ProductSize size{a.shape()[0], b.matrix().shape()[1], a.shape()[1]};
  const Strided left = StridedOf(a);
  const bool narrow = b.matrix().dtype() == DType::kBFloat16;
  const Strided right = narrow ? Strided() : StridedOf(b.matrix());
  const StridedHalves halves = StridedOf<uint16_t>(b.matrix());
  const Panels packed{b.packed().defined() ? b.packed().data() : nullptr, kPanel, size.k * kPanel};
  const Product product{c.tensor.data(), size.n, c.adds(),
                        epilogue.bias.defined() ? epilogue.bias.data() : nullptr, epilogue.relu};

  const int64_t panels = CeilDivide(size.n, kPanel);
  const int64_t parts = loops_.Parts(size.m * panels, 2 * size.k);
  const int64_t cuts = ColumnCuts(size, parts);
  loops_.Each(parts, [=, this](int64_t part) {
    const int64_t row = size.m * (part / cuts) / (parts / cuts);
    const int64_t column = panels * (part % cuts) / cuts * kPanel;
    const ProductSize tile{size.m * (part / cuts + 1) / (parts / cuts) - row,
                           std::min(panels * (part % cuts + 1) / cuts * kPanel, size.n) - column,
                           size.k};
    if (tile.m == 0) return;
    if (packed.data != nullptr) {
      Multiply(loops_.set(), tile, left.From(row, 0), packed.From(0, column),
               product.From(row, column));
    } else if (narrow) {
      MultiplyTile(loops_, tile, left.From(row, 0), halves.From(0, column),
                   product.From(row, column));
    } else {
      MultiplyTile(loops_, tile, left.From(row, 0), right.From(0, column),
                   product.From(row, column));
    }
  });
}

void CpuBackend::BatchedMatMul(const Tensor& a, const Tensor& b, const Sink& c) {
  const auto first = [](const Tensor& x) { return StridedOf(x.Select(0, 0).Select(0, 0)); };
  const Strided left = first(a);
  const Strided right = first(b);
  const Product product{c.tensor.data(), first(c.tensor).row, c.adds()};
  const int64_t inner = a.shape()[1];
  const ProductSize size{a.shape()[2], b.shape()[3], a.shape()[3]};
  loops_.For(a.shape()[0] * inner, size.m * size.k * size.n / kLanes + 1, [&](Part part) {
    for (int64_t i = part.begin; i < part.end; ++i) {
      const auto at = [&](auto matrix, const Tensor& x) {
        matrix.data += i / inner * x.strides()[0] + i % inner * x.strides()[1];
        return matrix;
      };
      MultiplyTile(loops_, size, at(left, a), at(right, b), at(product, c.tensor));
    }
  });
}

}  // namespace singa::cpu
