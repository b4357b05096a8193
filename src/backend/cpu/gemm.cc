// A few rows of the left factor stay in the first-level cache, while a block of the right one goes
// by from the second.

#include "backend/cpu/gemm.h"

#include <algorithm>
#include <array>
#include <memory>
#include <new>

#include "ops/formulas.h"

namespace singa::cpu {
namespace {

/// The most columns of a packed block, which then takes half of a small second-level cache.
constexpr int64_t kBlockWidth = 256;
/// The rows of a transposed left factor that are copied at once: whole tiles and cache lines.
constexpr int64_t kSlabRows = 48;

constexpr int64_t kSlabDepth = kBlockDepth + kLanes;
/// A left factor is read where it lies if a tile's rows span no more floats than these.
constexpr int64_t kReadInPlace = 4096;

struct alignas(64) Buffers {
  std::array<float, kBlockDepth * kBlockWidth> block;
  std::array<float, kSlabDepth * kSlabRows> slab;
};

template <int kRows, int kVectors>
void MultiplyTile(int64_t k, const Strided& a, const Panels& b, const Product& c) {
  std::array<std::array<Vector, kVectors>, kRows> sums{};
  const float* left = a.data;
  const float* right = b.data;
#pragma GCC unroll 2
  for (int64_t p = 0; p < k; ++p, left += a.column, right += b.row) {
    std::array<Vector, kVectors> line;
#pragma GCC unroll 2
    for (int v = 0; v < kVectors; ++v) line[v] = Load(right + v * kLanes);
#pragma GCC unroll 6
    for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 2
      for (int v = 0; v < kVectors; ++v) sums[i][v] += left[i * a.row] * line[v];
    }
  }
  const auto each = [&](const auto& visit) {
#pragma GCC unroll 12
    for (int at = 0; at < kRows * kVectors; ++at) {
      const int64_t j = at % kVectors * kLanes;
      visit(sums[at / kVectors][at % kVectors], c.data + at / kVectors * c.row + j, j);
    }
  };
  if (c.adds) each([](Vector& sum, const float* old, int64_t) { sum += Load(old); });
  if (c.bias != nullptr) each([&](Vector& sum, float*, int64_t j) { sum += Load(c.bias + j); });
  if (c.relu) each([](Vector& sum, float*, int64_t) { sum = Rectified(sum); });
  each([](const Vector& sum, float* to, int64_t) { Store(sum, to); });
}

/// The last columns, which fill no panel, go through a tile of their own.
template <int kRows>
void MultiplyRest(int64_t n, int64_t k, const Strided& a, const Panels& b, const Product& c) {
  std::array<float, kRows * kPanel> tile;
  if (n > kLanes) {
    MultiplyTile<kRows, 2>(k, a, b, {tile.data(), kPanel});
  } else {
    MultiplyTile<kRows, 1>(k, a, b, {tile.data(), kPanel});
  }
  for (int64_t i = 0; i < kRows; ++i) {
    for (int64_t j = 0; j < n; ++j) {
      float& target = c.data[i * c.row + j];
      float sum = tile[i * kPanel + j];
      if (c.adds) sum += target;
      if (c.bias != nullptr) sum += c.bias[j];
      target = c.relu ? ops::Relu{}(sum) : sum;
    }
  }
}

/// `size.m` is a multiple of kRows.
template <int kRows>
SINGA_WIDE_KERNEL void MultiplyRows(ProductSize size, Strided a, Panels b, Product c) {
  const int64_t whole = size.n / kPanel * kPanel;
  for (int64_t i = 0; i < size.m; i += kRows) {
    const int64_t ahead = size.k < kBlockDepth && i + kRows < size.m ? kRows : 0;
    Panels panel = b;
    Product tile = c.From(i, 0);
    for (int64_t j = 0; j < whole;
         j += kPanel, panel.data += b.panel, tile = tile.From(0, kPanel)) {
      // A short sum would end before its own tile has come from memory.
#pragma GCC unroll 6
      for (int row = 0; row < kRows; ++row) Prefetch(tile.data, (ahead + row) * c.row);
      MultiplyTile<kRows, 2>(size.k, a.From(i, 0), panel, tile);
    }
  }
}

/// The same for fewer columns than a panel has.
template <int kRows>
SINGA_WIDE_KERNEL void MultiplyLastColumns(ProductSize size, Strided a, Panels b, Product c) {
  for (int64_t i = 0; i < size.m; i += kRows)
    MultiplyRest<kRows>(size.n, size.k, a.From(i, 0), b, c.From(i, 0));
}

template <int kRows>
void MultiplyAllColumns(const ProductSize& size, const Strided& a, const Panels& b,
                        const Product& c) {
  const int64_t whole = size.n / kPanel * kPanel;
  if (whole > 0) MultiplyRows<kRows>(size, a, b, c);
  if (whole < size.n)
    MultiplyLastColumns<kRows>({size.m, size.n - whole, size.k}, a, b.From(0, whole),
                               c.From(0, whole));
}

constexpr std::array kByHeight = {MultiplyAllColumns<1>, MultiplyAllColumns<2>,
                                  MultiplyAllColumns<3>, MultiplyAllColumns<4>,
                                  MultiplyAllColumns<5>, MultiplyAllColumns<6>};

/// In tiles of two heights that differ by one, as a low one cannot keep the multipliers busy.
void MultiplyBlock(const ProductSize& size, const Strided& a, const Panels& b, const Product& c) {
  const int64_t tiles = CeilDivide(size.m, kTileRows);
  int64_t height = kTileRows;
  while (tiles * (height - 1) >= size.m) --height;
  const int64_t in_low = (tiles * height - size.m) * (height - 1);
  const int64_t in_high = size.m - in_low;
  kByHeight[height - 1]({in_high, size.n, size.k}, a, b, c);
  if (in_low > 0)
    kByHeight[height - 2]({in_low, size.n, size.k}, a.From(in_high, 0), b, c.From(in_high, 0));
}

/// Makes the rows of 8 x 8 floats the columns of half a panel.
void Transpose(const float* from, int64_t pitch, float* to) {
  std::array<Vector, kLanes> pairs;
#pragma GCC unroll 4
  for (int i = 0; i < kLanes; i += 2) {
    const Vector upper = Load(from + i * pitch);
    const Vector lower = Load(from + (i + 1) * pitch);
    pairs[i] = Shuffle<0, 8, 1, 9, 4, 12, 5, 13>(upper, lower);
    pairs[i + 1] = Shuffle<2, 10, 3, 11, 6, 14, 7, 15>(upper, lower);
  }
  const auto put = [&](int64_t row, const Vector& left, const Vector& right) {
    Store(Shuffle<0, 1, 2, 3, 8, 9, 10, 11>(left, right), to + row * kPanel);
    Store(Shuffle<4, 5, 6, 7, 12, 13, 14, 15>(left, right), to + (row + 4) * kPanel);
  };
#pragma GCC unroll 2
  for (int64_t i = 0; i < 2; ++i) {
    put(2 * i, Shuffle<0, 1, 8, 9, 4, 5, 12, 13>(pairs[i], pairs[i + 2]),
        Shuffle<0, 1, 8, 9, 4, 5, 12, 13>(pairs[i + 4], pairs[i + 6]));
    put(2 * i + 1, Shuffle<2, 3, 10, 11, 6, 7, 14, 15>(pairs[i], pairs[i + 2]),
        Shuffle<2, 3, 10, 11, 6, 7, 14, 15>(pairs[i + 4], pairs[i + 6]));
  }
}

/// For a transposed `a` of at most kSlabRows, whose columns would crowd the cache where they lie.
SINGA_WIDE_KERNEL void MultiplySlab(ProductSize size, Strided a, Panels b, Product c, float* room) {
  constexpr int64_t kAhead = 8;
  for (int64_t p = 0; p < size.k; ++p) {
    const float* const from = a.From(0, p).data;
    for (int64_t i = 0; i < kSlabRows; i += kLine) Prefetch(from, kAhead * a.column + i);
    float* const to = room + p * kTileRows;
    int64_t i = 0;
    // What a vector has too many is overwritten by the next term's.
    for (; i + kLanes <= size.m; i += kTileRows) Store(Load(from + i), to + i * kSlabDepth);
    for (; i < size.m; i += kTileRows) {
#pragma GCC unroll kTileRows
      for (int64_t row = 0; row < kTileRows; ++row)
        to[i * kSlabDepth + row] = from[std::min(i + row, size.m - 1)];
    }
  }
  for (int64_t i = 0; i < size.m; i += kTileRows) {
    const int64_t height = std::min(kTileRows, size.m - i);
    kByHeight[height - 1]({height, size.n, size.k}, {room + i * kSlabDepth, 1, kTileRows}, b,
                          c.From(i, 0));
  }
}

}  // namespace

SINGA_WIDE_KERNEL Panels Pack(const Strided& b, int64_t k, int64_t n, float* room) {
  const Strided from = b;
  const auto to = [=](int64_t p, int64_t j) {
    return room + j / kPanel * kPanel * k + p * kPanel + j % kPanel;
  };
  // What whole vectors can copy.
  const int64_t columns = from.column == 1 ? n / kPanel * kPanel : n / kLanes * kLanes;
  const int64_t rows = from.column == 1 ? k : k / kLanes * kLanes;
  if (from.column == 1) {
    for (int64_t first = 0; first < rows; first += kLanes) {
      for (int64_t j = 0; j < columns; j += kPanel) {
        for (int64_t p = first; p < std::min(first + kLanes, rows); ++p) {
          Store(Load(from.From(p, j).data), to(p, j));
          Store(Load(from.From(p, j).data + kLanes), to(p, j) + kLanes);
        }
      }
    }
  } else {
    for (int64_t j = 0; j < columns; j += kLanes) {
      for (int64_t p = 0; p < rows; p += kLanes)
        Transpose(from.From(p, j).data, from.column, to(p, j));
    }
  }
  for (int64_t j = rows < k ? 0 : columns; j < RoundUp(n, kPanel); ++j) {
    for (int64_t p = j < columns ? rows : 0; p < k; ++p)
      *to(p, j) = j < n ? *from.From(p, j).data : 0;
  }
  return {room, kPanel, kPanel * k};
}

void Multiply(const ProductSize& size, const Strided& a, const Panels& b, const Product& c) {
  if (size.k <= kBlockDepth && size.n <= kBlockWidth) {
    MultiplyBlock(size, a, b, c);
    return;
  }
  const int64_t width = size.m <= 4 * kTileRows ? kPanel : kBlockWidth;
  for (int64_t j = 0; j < size.n; j += width) {
    ForEachDepth(size.k, c.From(0, j), [&](int64_t p, int64_t terms, const Product& part) {
      MultiplyBlock({size.m, std::min(width, size.n - j), terms}, a.From(0, p), b.From(p, j), part);
    });
  }
}

bool Multiply(const ProductSize& size, const Strided& a, const Strided& b, const Product& c) {
  thread_local std::unique_ptr<Buffers> buffers;
  if (!buffers) buffers.reset(new (std::nothrow) Buffers);
  if (!buffers) return false;

  const int64_t room = kBlockDepth * kBlockWidth / std::clamp(size.k, kBlockDepth / 4, kBlockDepth);
  const int64_t width = EvenPart(size.n, room / kPanel * kPanel, kPanel);
  for (int64_t j = 0; j < size.n; j += width) {
    const int64_t columns = std::min(width, size.n - j);
    ForEachDepth(size.k, c.From(0, j), [&](int64_t p, int64_t terms, const Product& part) {
      const Panels block = Pack(b.From(p, j), terms, columns, buffers->block.data());
      if (terms * a.column <= kReadInPlace) {
        MultiplyBlock({size.m, columns, terms}, a.From(0, p), block, part);
        return;
      }
      for (int64_t i = 0; i < size.m; i += kSlabRows) {
        MultiplySlab({std::min(kSlabRows, size.m - i), columns, terms}, a.From(i, p), block,
                     part.From(i, 0), buffers->slab.data());
      }
    });
  }
  return true;
}

}  // namespace singa::cpu
