// Two consecutive terms share the 32 bits of a float. Such pairs are packed and tiled as floats
// are.

#include "backend/cpu/gemm/bf16.h"

#include "backend/cpu/gemm/tiles.h"

#ifdef __x86_64__
#include <immintrin.h>
#define SINGA_BF16 SINGA_AVX512 ",avx512bf16"
#endif

namespace singa::cpu {
namespace {

#ifdef __x86_64__

struct PairTerms {
  using V = LongVector;
  [[gnu::target(SINGA_BF16)]] static void Add(V& sum, const float* left, const V& right) {
    sum = _mm512_dpbf16_ps(sum, reinterpret_cast<__m512bh>(right),
                           reinterpret_cast<__m512bh>(_mm512_set1_ps(*left)));
  }
  template <typename Body>
  SINGA_KERNEL_FOR(SINGA_BF16)
  static void Run(Body body) {
    body();
  }
};

/// Rounds up to 16 elements, and has zeros after them.
[[gnu::target(SINGA_BF16)]] __m256i Rounded(const float* from, int64_t count) {
  const auto mask = static_cast<__mmask16>((1U << std::min(count, kLine)) - 1);
  return reinterpret_cast<__m256i>(_mm512_cvtneps_pbh(_mm512_maskz_loadu_ps(mask, from)));
}
[[gnu::target(SINGA_BF16)]] __m256i Rounded(const uint16_t* from, int64_t count) {
  return _mm256_maskz_loadu_epi16(static_cast<__mmask16>((1U << std::min(count, kLine)) - 1), from);
}

/// For lines whose terms are neighbours. The pairs of line i start at `to` + i * kSlabDepth.
template <typename Element>
SINGA_KERNEL_FOR(SINGA_BF16)
Strided PairAlong(const Element* from, int64_t pitch, int64_t lines, int64_t terms, float* to) {
  for (int64_t i = 0; i < lines; ++i, from += pitch) {
    for (int64_t p = 0; p < terms; p += kLine) {
      Prefetch(from, 4 * pitch + p);
      _mm256_storeu_epi16(to + i * kSlabDepth + p / 2, Rounded(from + p, terms - p));
    }
  }
  return {to, kSlabDepth, 1};
}

/// For lines that are neighbours, whose terms are `pitch` apart. The lines become the columns of
/// `to`.
template <typename Element>
SINGA_KERNEL_FOR(SINGA_BF16)
void PairAcross(const Element* from, int64_t pitch, int64_t lines, int64_t terms, float* to,
                int64_t row, int64_t panel) {
  for (int64_t p = 0; p < terms; p += 2, from += 2 * pitch, to += row) {
    const int64_t second = p + 1 < terms ? 1 : 0;
    for (int64_t j = 0; j < lines; j += kPanel) {
      Prefetch(from, 8 * pitch + j);
      Prefetch(from, 9 * pitch + j);
      const __m512i low = _mm512_maskz_cvtepu16_epi32(0xFFFF, Rounded(from + j, lines - j));
      const __m512i high = _mm512_maskz_cvtepu16_epi32(
          0xFFFF, Rounded(from + second * pitch + j, second * (lines - j)));
      _mm512_storeu_si512(to + j / kPanel * panel, low | high << 16);
    }
  }
}

template <typename Element>
Panels PackRight(const StridedMatrix<Element>& b, int64_t terms, int64_t columns,
                 PackingBuffers& buffers) {
  const int64_t pairs = CeilDivide(terms, 2);
  float* const block = buffers.block.data();
  if (b.column == 1) PairAcross(b.data, b.row, columns, terms, block, kPanel, kPanel * pairs);
  for (int64_t j = 0; b.column != 1 && j < columns; j += kPanel) {
    const int64_t lines = std::min(kPanel, columns - j);
    const Strided paired =
        PairAlong(b.From(0, j).data, b.column, lines, terms, buffers.slab.data());
    Pack({paired.data, 1, paired.row}, pairs, lines, block + j * pairs);
  }
  return {block, kPanel, kPanel * pairs};
}

Strided PackLeft(const Strided& a, int64_t rows, int64_t terms, float* room) {
  if (a.column == 1) return PairAlong(a.data, a.row, rows, terms, room);
  PairAcross(a.data, a.column, rows, terms, room, kSlabRows, kPanel);
  return {room, 1, kSlabRows};
}

template <typename Element>
void PairAndMultiply(const ProductSize& size, const Strided& a, const StridedMatrix<Element>& b,
                     const Product& c, PackingBuffers& buffers) {
  const int64_t width = EvenPart(size.n, BlockWidth(), 4 * kPanel);
  for (int64_t j = 0; j < size.n; j += width) {
    const int64_t columns = std::min(width, size.n - j);
    ForEachDepth<2 * kBlockDepth, kLine>(
        size.k, c.From(0, j), [&](int64_t p, int64_t terms, const Product& part) {
          const Panels right = PackRight(b.From(p, j), terms, columns, buffers);
          for (int64_t i = 0; i < size.m; i += kSlabRows) {
            const int64_t rows = std::min(kSlabRows, size.m - i);
            MultiplyBlock<PairTerms>({rows, columns, CeilDivide(terms, 2)},
                                     PackLeft(a.From(i, p), rows, terms, buffers.slab.data()),
                                     right, part.From(i, 0));
          }
        });
  }
}

#else

void PairAndMultiply(const auto&... /*operands*/) { __builtin_unreachable(); }

#endif

}  // namespace

void MultiplyInBFloat16(const ProductSize& size, const Strided& a, const Strided& b,
                        const Product& c, PackingBuffers& buffers) {
  PairAndMultiply(size, a, b, c, buffers);
}

void MultiplyInBFloat16(const ProductSize& size, const Strided& a, const StridedHalves& b,
                        const Product& c, PackingBuffers& buffers) {
  PairAndMultiply(size, a, b, c, buffers);
}

}  // namespace singa::cpu
