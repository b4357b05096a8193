// Matrix products: a tile per thread, each by our own kernel or by a single-threaded call of
// oneDNN.

#include "backend/cpu/cpu_backend.h"
#include "backend/cpu/gemm/bf16.h"
#include "backend/cpu/gemm/few_rows.h"
#include "backend/cpu/gemm/int8.h"
#include "backend/cpu/gemm/tiles.h"
#include "backend/cpu/onednn.h"
#include "backend/operands.h"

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

/// On the calling thread. `few` says whether the whole product has few rows.
template <typename Element>
void MultiplyPart(const ParallelLoops& loops, bool few, const ProductSize& size, const Strided& a,
                  const StridedMatrix<Element>& b, const Product& c) {
  // One column does not fill a panel.
  if (!few && loops.wide() && size.k > 0 && size.n > 1 && Multiply(loops.set(), size, a, b, c))
    return;
  if constexpr (std::is_same_v<Element, float>) {
    if (!few) {
      MultiplyByOneDnn(size, a, b, c);
      ApplyEpilogue(size, c);
      return;
    }
  }
  MultiplyFewRows(loops.set(), size, a, b, c);
}

/// Each sum ends with adding up a vector's lanes, which for a short one costs more than packing.
bool HasFewRows(const ParallelLoops& loops, const ProductSize& size, const Strided& a) {
  return loops.wide() && size.m <= kFewRows && size.k > kLine * (size.m - 1) && a.column == 1;
}

PackingBuffers& RequirePackingBuffers() {
  PackingBuffers* const buffers = OwnPackingBuffers();
  if (buffers == nullptr) throw std::bad_alloc();
  return *buffers;
}

/// Calls `visit` with the Strided or StridedHalves of `b`.
void WithMatrix(const Tensor& b, const auto& visit) {
  b.dtype() == DType::kBFloat16 ? visit(StridedOf<uint16_t>(b)) : visit(StridedOf(b));
}

/// Into how many runs `parts` threads cut the columns, so that each reads and packs the least.
int64_t ColumnCuts(const ProductSize& size, int64_t parts) {
  constexpr int64_t kPackingCost = 2;
  if (size.m <= kFewRows) return parts;  // Each reads only its own of the right factor.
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

/// The packed blocks from column `j` on.
Int8Panel* Int8PanelsIn(const Tensor& room, int64_t k, int64_t j) {
  return static_cast<Int8Panel*>(room.address()) +
         j / kPanel * CeilDivide(k, ops::Factor::kInt8Terms);
}

/// Calls `visit(first column, columns)` for each thread's share of the panels of `b`.
void ForEachRunOfPanels(const ParallelLoops& loops, const Shape& b, const auto& visit) {
  loops.For(CeilDivide(b[1], kPanel), b[0] * kPanel, [&](Part part) {
    const int64_t first = part.begin * kPanel;
    visit(first, std::min(part.end * kPanel, b[1]) - first);
  });
}

/// Calls `visit(first row, first column, size)` for each thread's part of the product.
void ForEachPart(const ParallelLoops& loops, const ProductSize& size, const auto& visit) {
  const int64_t panels = CeilDivide(size.n, kPanel);
  // Few rows wait for memory, so one takes as long as all of them.
  const int64_t parts = size.m <= kFewRows ? loops.Parts(panels, size.k * kFewRows)
                                           : loops.Parts(size.m * panels, 2 * size.k);
  const int64_t cuts = ColumnCuts(size, parts);
  loops.Each(parts, [&](int64_t part) {
    const int64_t row = size.m * (part / cuts) / (parts / cuts);
    const int64_t column = panels * (part % cuts) / cuts * kPanel;
    const ProductSize own{size.m * (part / cuts + 1) / (parts / cuts) - row,
                          std::min(panels * (part % cuts + 1) / cuts * kPanel, size.n) - column,
                          size.k};
    if (own.m > 0) visit(row, column, own);
  });
}

}  // namespace

bool CpuBackend::PackFactor(const Tensor& b, const Tensor& room) {
  static_assert(ops::Factor::kRowUnit % kPanel == 0);
  const int64_t k = b.shape()[0];
  if (!loops_.wide() || k == 0) return false;
  ForEachRunOfPanels(loops_, b.shape(),
                     [k, from = StridedOf(b), to = room.data()](int64_t j, int64_t columns) {
                       Pack(from.From(0, j), k, columns, to + j * k);
                     });
  return true;
}

void CpuBackend::PackInt8Factor(const Tensor& b, const Tensor& room) {
  const int64_t k = b.shape()[0];
  WithMatrix(b, [&](const auto& from) {
    ForEachRunOfPanels(loops_, b.shape(), [&](int64_t j, int64_t columns) {
      PackInt8(loops_.set(), from.From(0, j), k, columns, Int8PanelsIn(room, k, j));
    });
  });
}

void CpuBackend::MatMul(const Tensor& a, const ops::Factor& b, const Sink& c,
                        const ops::MatMulEpilogue& epilogue) {
  if (c.tensor.size() == 0) return;
  const ProductSize size{a.shape()[0], b.matrix().shape()[1], a.shape()[1]};
  const Strided left = StridedOf(a);
  const Product product{c.tensor.data(), size.n, c.adds(),
                        epilogue.bias.defined() ? epilogue.bias.data() : nullptr, epilogue.relu};
  if (b.in_int8()) {
    ForEachPart(loops_, size, [&](int64_t i, int64_t j, const ProductSize& part) {
      MultiplyInInt8(loops_.set(), part, left.From(i, 0), Int8PanelsIn(b.packed(), size.k, j),
                     product.From(i, j), RequirePackingBuffers());
    });
    return;
  }
  if (b.packed().defined()) {
    const Panels right{b.packed().data(), kPanel, size.k * kPanel};
    ForEachPart(loops_, size, [&](int64_t i, int64_t j, const ProductSize& part) {
      Multiply(loops_.set(), part, left.From(i, 0), right.From(0, j), product.From(i, j));
    });
    return;
  }
  const bool few = HasFewRows(loops_, size, left);
  const bool rounds = precision_ == Precision::kBF16 && size.k > 0;
  WithMatrix(b.matrix(), [&](const auto& right) {
    ForEachPart(loops_, size, [&](int64_t i, int64_t j, const ProductSize& part) {
      if (rounds && few && size.m * size.k <= PackingBuffers::kLeftFloats) {
        MultiplyFewRowsRounded(part, left.From(i, 0), right.From(0, j), product.From(i, j),
                               RequirePackingBuffers().left.data());
      } else if (rounds) {
        MultiplyInBFloat16(part, left.From(i, 0), right.From(0, j), product.From(i, j),
                           RequirePackingBuffers());
      } else {
        MultiplyPart(loops_, few, part, left.From(i, 0), right.From(0, j), product.From(i, j));
      }
    });
  });
}

void CpuBackend::BatchedMatMul(const Tensor& a, const Tensor& b, const Sink& c) {
  const auto first = [](const Tensor& x) { return StridedOf(x.Select(0, 0).Select(0, 0)); };
  const Strided left = first(a);
  const Strided right = first(b);
  const Product product{c.tensor.data(), first(c.tensor).row, c.adds()};
  const int64_t inner = a.shape()[1];
  const ProductSize size{a.shape()[2], b.shape()[3], a.shape()[3]};
  const bool few = HasFewRows(loops_, size, left);
  constexpr int64_t kCostOfACall = 1024;
  const int64_t cost = (size.m / kLanes + 1) * size.k * size.n + kCostOfACall;
  loops_.For(a.shape()[0] * inner, cost, [&](Part part) {
    for (int64_t i = part.begin; i < part.end; ++i) {
      const auto at = [&](auto matrix, const Tensor& x) {
        matrix.data += i / inner * x.strides()[0] + i % inner * x.strides()[1];
        return matrix;
      };
      MultiplyPart(loops_, few, size, at(left, a), at(right, b), at(product, c.tensor));
    }
  });
}

}  // namespace singa::cpu
