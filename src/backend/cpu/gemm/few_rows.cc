#include "backend/cpu/gemm/few_rows.h"

#include <functional>

#include "backend/cpu/gemm/tiles.h"

namespace singa::cpu {
namespace {

/// A float that is read as the nearest bfloat16.
struct RoundedFloat {
  float value;
};

using cpu::AsFloat;
using cpu::LoadAsFloats;

float AsFloat(RoundedFloat x) { return FromBFloat16(ToBFloat16(x.value)); }

template <typename V>
V LoadAsFloats(const RoundedFloat* from) {
  std::array<float, kLanesOf<V>> rounded;
#pragma omp simd
  for (int lane = 0; lane < kLanesOf<V>; ++lane) rounded[lane] = AsFloat(from[lane]);
  return Load<V>(rounded.data());
}

/// For a `b` whose columns are contiguous. Meanwhile it asks for as many columns after these.
template <typename V, int kRows, int kColumns, typename Element>
void DotProducts(int64_t k, const Strided& a, const StridedMatrix<Element>& b, const Product& c) {
  Tile<V, kRows, kColumns> sums{};
  const int64_t whole = k / kLanesOf<V> * kLanesOf<V>;
  for (int64_t p = 0; p < whole; p += kLanesOf<V>) {
#pragma GCC unroll 4
    for (int j = 0; j < kColumns; ++j) {
      const Element* const from = b.data + j * b.column + p;
      // Memory is fastest in the order of its addresses.
      const int64_t next = b.column == k ? p * kColumns + j * kLanesOf<V> : j * b.column + p;
      Prefetch<Cache::kSecond>(b.data, kColumns * b.column + next);
      const V right = LoadAsFloats<V>(from);
#pragma GCC unroll 4
      for (int i = 0; i < kRows; ++i) sums[i][j] += Load<V>(a.data + i * a.row + p) * right;
    }
  }
#pragma GCC unroll 16
  for (int at = 0; at < kRows * kColumns; ++at) {
    const int i = at / kColumns;
    const int j = at % kColumns;
    float sum = Fold(sums[i][j], std::plus())[0];
    for (int64_t p = whole; p < k; ++p)
      sum += a.data[i * a.row + p] * AsFloat(b.data[j * b.column + p]);
    StoreSum(sum, c.From(i, j));
  }
}

template <typename V, int kRows, int kColumns, typename Element>
void DotColumns(const ProductSize& size, const Strided& a, const StridedMatrix<Element>& b,
                const Product& c) {
  int64_t i = 0;
  for (; i + kRows <= size.m; i += kRows)
    DotProducts<V, kRows, kColumns>(size.k, a.From(i, 0), b, c.From(i, 0));
  if constexpr (kRows > 1) {
    if (i < size.m)
      DotColumns<V, kRows - 1, kColumns>({size.m - i, size.n, size.k}, a.From(i, 0), b,
                                         c.From(i, 0));
  }
}

/// For a `b` whose rows are contiguous: adds multiples of kTerms of them to each row of `c`.
template <int kTerms, typename Element>
void AddMultiples(const ProductSize& size, const Strided& a, const StridedMatrix<Element>& b,
                  const Product& c) {
  for (int64_t i = 0; i < size.m; ++i) {
    std::array<float, kTerms> left;
    std::copy_n(a.From(i, 0).data, kTerms, left.begin());
    float* const out = c.From(i, 0).data;
#pragma omp simd
    for (int64_t j = 0; j < size.n; ++j) {
      float sum = out[j];
#pragma GCC unroll 8
      for (int p = 0; p < kTerms; ++p) sum += left[p] * AsFloat(b.data[p * b.row + j]);
      out[j] = sum;
    }
  }
}

template <typename Element>
void CombineRows(const ProductSize& size, const Strided& a, const StridedMatrix<Element>& b,
                 const Product& c) {
  constexpr int kTerms = 8;
  for (int64_t i = 0; i < size.m && !c.adds; ++i) std::fill_n(c.From(i, 0).data, size.n, 0.0F);
  int64_t p = 0;
  for (; p + kTerms <= size.k; p += kTerms)
    AddMultiples<kTerms>(size, a.From(0, p), b.From(p, 0), c);
  for (; p < size.k; ++p) AddMultiples<1>(size, a.From(0, p), b.From(p, 0), c);
  ApplyEpilogue(size, c);
}

template <typename V, typename Element>
void MultiplyWith(const ProductSize& size, const Strided& a, const StridedMatrix<Element>& b,
                  const Product& c) {
  if (b.row != 1) return CombineRows(size, a, b, c);
  // With AVX2, they fill 12 of its 16 registers.
  constexpr int kRows = 4, kColumns = kLanesOf<V> == kLanes ? 3 : 4;
  int64_t j = 0;
  for (; j + kColumns <= size.n; j += kColumns)
    DotColumns<V, kRows, kColumns>(size, a, b.From(0, j), c.From(0, j));
  for (; j < size.n; ++j) DotColumns<V, kRows, 1>(size, a, b.From(0, j), c.From(0, j));
}

template <typename Element>
void Dispatch(InstructionSet set, const ProductSize& size, const Strided& a,
              const StridedMatrix<Element>& b, const Product& c) {
  if (set == InstructionSet::kAvx512) {
    RunAvx512([=] { MultiplyWith<LongVector>(size, a, b, c); });
  } else if (set == InstructionSet::kAvx2) {
    RunAvx2([=] { MultiplyWith<Vector>(size, a, b, c); });
  } else {
    MultiplyWith<Vector>(size, a, b, c);
  }
}

template <typename Element>
void RoundAndMultiply(const ProductSize& size, const Strided& a, const StridedMatrix<Element>& b,
                      const Product& c, float* room) {
  RunAvx512([=] {
    for (int64_t i = 0; i < size.m; ++i) {
#pragma omp simd
      for (int64_t p = 0; p < size.k; ++p)
        room[i * size.k + p] = AsFloat(RoundedFloat{a.data[i * a.row + p]});
    }
    MultiplyWith<LongVector>(size, {room, size.k, 1}, b, c);
  });
}

}  // namespace

void MultiplyFewRowsRounded(const ProductSize& size, const Strided& a, const Strided& b,
                            const Product& c, float* room) {
  RoundAndMultiply<RoundedFloat>(
      size, a, {reinterpret_cast<const RoundedFloat*>(b.data), b.row, b.column}, c, room);
}

void MultiplyFewRowsRounded(const ProductSize& size, const Strided& a, const StridedHalves& b,
                            const Product& c, float* room) {
  RoundAndMultiply(size, a, b, c, room);
}

void MultiplyFewRows(InstructionSet set, const ProductSize& size, const Strided& a,
                     const Strided& b, const Product& c) {
  Dispatch(set, size, a, b, c);
}

void MultiplyFewRows(InstructionSet set, const ProductSize& size, const Strided& a,
                     const StridedHalves& b, const Product& c) {
  Dispatch(set, size, a, b, c);
}

}  // namespace singa::cpu
