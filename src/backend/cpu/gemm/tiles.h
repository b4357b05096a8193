#pragma once

// The tiles of a product, which stay in registers while their terms are summed.

#include <array>

#include "backend/cpu/gemm/gemm.h"
#include "ops/kernels/formulas.h"

namespace singa::cpu {

template <typename V, int kRows, int kVectors>
using Tile = std::array<std::array<V, kVectors>, kRows>;

/// Says how a tile gets a term, and compiles a loop for the instructions that this takes.
template <typename Lanes>
struct FloatTerms {
  using V = Lanes;
  static void Add(V& sum, const float* left, const V& right) { sum += *left * right; }
  static void Run(const auto& body) { RunWith<V>(body); }
};

template <typename V, int kRows, int kVectors>
void StoreTile(Tile<V, kRows, kVectors>& sums, const Product& c) {
  const auto each = [&](const auto& visit) {
#pragma GCC unroll 24
    for (int at = 0; at < kRows * kVectors; ++at) {
      const int64_t j = at % kVectors * kLanesOf<V>;
      visit(sums[at / kVectors][at % kVectors], c.data + at / kVectors * c.row + j, j);
    }
  };
  if (c.adds) each([](V& sum, const float* old, int64_t) { sum += Load<V>(old); });
  if (c.bias != nullptr) each([&](V& sum, float*, int64_t j) { sum += Load<V>(c.bias + j); });
  if (c.relu) each([](V& sum, float*, int64_t) { sum = Rectified(sum); });
  each([](const V& sum, float* to, int64_t) { Store(sum, to); });
}

/// The same for one element.
inline void StoreSum(float sum, const Product& c) {
  if (c.adds) sum += *c.data;
  if (c.bias != nullptr) sum += *c.bias;
  *c.data = c.relu ? ops::Relu{}(sum) : sum;
}

/// Adds the bias to finished sums, and applies the ReLU.
inline void ApplyEpilogue(const ProductSize& size, const Product& c) {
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

/// Has `multiply(product)` make so many rows of a whole panel, and keeps the first `columns`.
template <int kRows>
void KeepFirstColumns(int64_t columns, const Product& c, const auto& multiply) {
  std::array<float, kRows * kPanel> sums{};
  multiply(Product{sums.data(), kPanel});
  for (int64_t i = 0; i < kRows; ++i) {
    for (int64_t j = 0; j < columns; ++j) StoreSum(sums[i * kPanel + j], c.From(i, j));
  }
}

/// Calls `visit(height, first row, rows)` to cover `m` rows with tiles of two heights that differ
/// by one, as a low one cannot keep the multipliers busy. The height is a std::integral_constant.
template <int kHighest>
void ForEachHeight(int64_t m, const auto& visit) {
  const int64_t tiles = CeilDivide(m, kHighest);
  if constexpr (kHighest > 1) {
    if (tiles * (kHighest - 1) >= m) return ForEachHeight<kHighest - 1>(m, visit);
  }
  const int64_t in_low = (tiles * kHighest - m) * (kHighest - 1);
  visit(std::integral_constant<int, kHighest>(), 0, m - in_low);
  if constexpr (kHighest > 1) {
    if (in_low > 0) visit(std::integral_constant<int, kHighest - 1>(), m - in_low, in_low);
  }
}

/// With kFetches, it asks for the next tile's rows of `a`, whose terms are neighbours.
template <typename Terms, int kRows, int kVectors, bool kFetches = false>
void MultiplyTile(int64_t k, const Strided& a, const Panels& b, const Product& c) {
  using V = Terms::V;
  Tile<V, kRows, kVectors> sums{};
  const float* left = a.data;
  const float* right = b.data;
  const int64_t apart = kLanesOf<V> == kPanel ? b.panel : kLanesOf<V>;
#pragma GCC unroll 2
  for (int64_t p = 0; p < k; ++p, left += a.column, right += b.row) {
    if (kFetches && p % kLine == 0) {
#pragma GCC unroll 6
      for (int i = 0; i < kRows; ++i) Prefetch(left, (kRows + i) * a.row);
    }
    std::array<V, kVectors> line;
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) line[v] = Load<V>(right + v * apart);
#pragma GCC unroll 6
    for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) Terms::Add(sums[i][v], left + i * a.row, line[v]);
    }
  }
  StoreTile<V, kRows, kVectors>(sums, c);
}

/// `size` is whole tiles. Each row of them asks for the operands of the next.
template <typename Terms, int kRows, int kVectors>
void MultiplyTiles(const ProductSize& size, const Strided& a, const Panels& b, const Product& c) {
  constexpr int64_t kColumns = kVectors * kLanesOf<typename Terms::V>;
  Terms::Run([=] {
    for (int64_t i = 0; i < size.m; i += kRows) {
      const int64_t ahead = i + kRows < size.m ? kRows : 0;
      for (int64_t p = 0; a.column == 1 && p < size.k; p += kLine) {
#pragma GCC unroll 6
        for (int row = 0; row < kRows; ++row) Prefetch(a.data, (i + ahead + row) * a.row + p);
      }
      Panels panel = b;
      Product tile = c.From(i, 0);
      for (int64_t j = 0; j < size.n; j += kColumns) {
#pragma GCC unroll 24
        for (int line = 0; line < kRows * kColumns / kLine; ++line)
          Prefetch(tile.data, (ahead + line % kRows) * c.row + line / kRows * kLine);
        MultiplyTile<Terms, kRows, kVectors>(size.k, a.From(i, 0), panel, tile);
        panel = panel.From(0, kColumns);
        tile = tile.From(0, kColumns);
      }
    }
  });
}

/// For the last columns, which fill no panel.
template <typename Terms, int kRows, int kVectors>
void MultiplyRest(const ProductSize& size, const Strided& a, const Panels& b, const Product& c) {
  Terms::Run([=] {
    for (int64_t i = 0; i < size.m; i += kRows) {
      KeepFirstColumns<kRows>(size.n, c.From(i, 0), [&](const Product& whole) {
        MultiplyTile<Terms, kRows, kVectors>(size.k, a.From(i, 0), b, whole);
      });
    }
  });
}

/// In the widest tiles that fit. `size.m` is a multiple of kRows.
template <typename Terms, int kRows>
void MultiplyRows(const ProductSize& size, const Strided& a, const Panels& b, const Product& c) {
  int64_t done = 0;
  const auto take = [&](int64_t unit, const auto& multiply) {
    const int64_t columns = (size.n - done) / unit * unit;
    if (columns > 0) multiply({size.m, columns, size.k}, a, b.From(0, done), c.From(0, done));
    done += columns;
  };
  if constexpr (kLanesOf<typename Terms::V> == kPanel) {
    take(4 * kPanel, MultiplyTiles<Terms, kRows, 4>);
    take(2 * kPanel, MultiplyTiles<Terms, kRows, 2>);
    take(kPanel, MultiplyTiles<Terms, kRows, 1>);
    take(1, MultiplyRest<Terms, kRows, 1>);
  } else {
    take(kPanel, MultiplyTiles<Terms, kRows, 2>);
    take(1, size.n - done > kLanes ? MultiplyRest<Terms, kRows, 2> : MultiplyRest<Terms, kRows, 1>);
  }
}

template <typename Terms>
void MultiplyBlock(const ProductSize& size, const Strided& a, const Panels& b, const Product& c) {
  ForEachHeight<kTileRows>(size.m, [&](auto height, int64_t i, int64_t rows) {
    MultiplyRows<Terms, height>({rows, size.n, size.k}, a.From(i, 0), b, c.From(i, 0));
  });
}

}  // namespace singa::cpu
