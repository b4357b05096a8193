// A few rows of the left factor stay in the first-level cache, while a block of the right one goes
// by from the second. Packing a large weight for a few rows would take as long as the product, so
// the two factors then change places.

#include "backend/cpu/gemm/gemm.h"

#include <algorithm>
#include <array>

#include "backend/cpu/gemm/buffers.h"
#include "backend/cpu/gemm/tiles.h"

namespace singa::cpu {
namespace {

/// A left factor is read where it lies if a tile's rows span no more floats than these.
constexpr int64_t kReadInPlace = 4096;

/// The most rows of a left factor that changes places with the right one.
constexpr int64_t kMostSwappedRows = 256;
static_assert(kMostSwappedRows <= kSlabDepth);

void MultiplyBlock(InstructionSet set, const ProductSize& size, const Strided& a, const Panels& b,
                   const Product& c) {
  (set == InstructionSet::kAvx512 ? cpu::MultiplyBlock<FloatTerms<LongVector>>
                                  : cpu::MultiplyBlock<FloatTerms<Vector>>)(size, a, b, c);
}

/// Makes the rows of 8 x 8 elements the columns of half a panel.
template <typename Element>
void Transpose(const Element* from, int64_t pitch, float* to) {
  std::array<Vector, kLanes> pairs;
#pragma GCC unroll 4
  for (int i = 0; i < kLanes; i += 2) {
    const Vector upper = LoadAsFloats(from + i * pitch);
    const Vector lower = LoadAsFloats(from + (i + 1) * pitch);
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

template <typename Element>
void FillPanels(const StridedMatrix<Element>& from, int64_t k, int64_t n, float* room) {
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
          Store(LoadAsFloats(from.From(p, j).data), to(p, j));
          Store(LoadAsFloats(from.From(p, j).data + kLanes), to(p, j) + kLanes);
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
      *to(p, j) = j < n ? AsFloat(*from.From(p, j).data) : 0;
  }
}

void FillSlab(const ProductSize& size, const Strided& a, float* room) {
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
}

/// For a transposed `a` of at most kSlabRows, whose columns would crowd the cache where they lie.
void MultiplySlab(InstructionSet set, const ProductSize& size, const Strided& a, const Panels& b,
                  const Product& c, float* room) {
  RunAvx2([=] { FillSlab(size, a, room); });
  for (int64_t i = 0; i < size.m; i += kTileRows) {
    MultiplyBlock(set, {std::min(kTileRows, size.m - i), size.n, size.k},
                  {room + i * kSlabDepth, 1, kTileRows}, b, c.From(i, 0));
  }
}

/// Computes kTileRows rows from column `j` to `width`, in the widest tiles that fit.
template <typename V, int kVectors>
void MultiplyStrip(int64_t j, int64_t width, int64_t k, const Strided& a, const Panels& b,
                   const Product& c) {
  for (constexpr int64_t kWidth = kVectors * kLanesOf<V>; j + kWidth <= width; j += kWidth) {
    if (j == 0) {
      MultiplyTile<FloatTerms<V>, kTileRows, kVectors, true>(k, a, b, c);
    } else {
      MultiplyTile<FloatTerms<V>, kTileRows, kVectors>(k, a, b.From(0, j), c.From(0, j));
    }
  }
  if constexpr (kVectors > 1) MultiplyStrip<V, kVectors - 1>(j, width, k, a, b, c);
}

/// Finishes `rows` x kSlabRows elements of `c` from their transpose.
void StoreTransposed(const float* sums, int64_t pitch, int64_t rows, const Product& c) {
  for (int64_t i = 0; i < rows; i += kLanes) {
    for (int64_t j = 0; j < kSlabRows; j += kLanes) {
      std::array<float, kLanes * kPanel> turned;
      Transpose(sums + j * pitch + i, pitch, turned.data());
      for (int64_t row = 0; row < std::min(kLanes, rows - i); ++row) {
        const Product to = c.From(i + row, j);
        Vector sum = Load(&turned[row * kPanel]);
        if (to.bias != nullptr) sum += Load(to.bias);
        Store(to.relu ? Rectified(sum) : sum, to.data);
      }
    }
  }
}

/// Whether packing `a` and transposing the product is less work than packing `b`.
bool GainsBySwapping(const ProductSize& size, const Strided& b, const Product& c) {
  const int64_t rows = RoundUp(size.m, kPanel);
  return b.row == 1 && !c.adds && size.n >= std::max(kSlabRows, rows) && size.k >= 2 * rows &&
         size.k >= kBlockDepth / 2 && rows <= kMostSwappedRows &&
         rows * size.k <= PackingBuffers::kLeftFloats;
}

/// Computes the transpose of the product, so that the columns of `b` are read where they lie.
/// `size.n` is a multiple of kSlabRows.
template <typename V>
void MultiplySwapped(const ProductSize& size, const Strided& a, const Strided& b, const Product& c,
                     PackingBuffers& buffers) {
  constexpr int kVectors = std::is_same_v<V, LongVector> ? 4 : 2;
  const int64_t width = RoundUp(size.m, kLanesOf<V>);
  const Strided left{b.data, b.column, 1};
  const Panels right = Pack({a.data, a.column, a.row}, size.k, size.m, buffers.left.data());
  const Product sums{buffers.slab.data(), width};
  for (int64_t j = 0; j < size.n; j += kSlabRows) {
    RunWith<V>([=] {
      for (int64_t i = 0; i < kSlabRows; i += kTileRows) {
        ForEachDepth(size.k, sums.From(i, 0), [&](int64_t p, int64_t terms, const Product& part) {
          MultiplyStrip<V, kVectors>(0, width, terms, left.From(j + i, p), right.From(p, 0), part);
        });
      }
    });
    RunAvx2([=] { StoreTransposed(sums.data, width, size.m, c.From(0, j)); });
  }
}

template <typename Element>
bool PackAndMultiply(InstructionSet set, const ProductSize& size, const Strided& a,
                     const StridedMatrix<Element>& b, const Product& c) {
  PackingBuffers* const buffers = OwnPackingBuffers();
  if (buffers == nullptr) return false;

  const int64_t tile = TileColumns(set);
  const int64_t room =
      kBlockDepth * BlockWidth() / std::clamp(size.k, kBlockDepth / 4, kBlockDepth);
  const int64_t width = EvenPart(size.n, room / tile * tile, tile);
  for (int64_t j = 0; j < size.n; j += width) {
    const int64_t columns = std::min(width, size.n - j);
    ForEachDepth(size.k, c.From(0, j), [&](int64_t p, int64_t terms, const Product& part) {
      const Panels block{buffers->block.data(), kPanel, kPanel * terms};
      RunAvx2(
          [=, from = b.From(p, j)] { FillPanels(from, terms, columns, buffers->block.data()); });
      if (terms * a.column <= kReadInPlace) {
        MultiplyBlock(set, {size.m, columns, terms}, a.From(0, p), block, part);
        return;
      }
      for (int64_t i = 0; i < size.m; i += kSlabRows) {
        MultiplySlab(set, {std::min(kSlabRows, size.m - i), columns, terms}, a.From(i, p), block,
                     part.From(i, 0), buffers->slab.data());
      }
    });
  }
  return true;
}

}  // namespace

Panels Pack(const Strided& b, int64_t k, int64_t n, float* room) {
  RunAvx2([=] { FillPanels(b, k, n, room); });
  return {room, kPanel, kPanel * k};
}

void Multiply(InstructionSet set, const ProductSize& size, const Strided& a, const Panels& b,
              const Product& c) {
  if (size.k <= kBlockDepth && size.n <= BlockWidth()) {
    MultiplyBlock(set, size, a, b, c);
    return;
  }
  const int64_t width = size.m <= 4 * kTileRows ? TileColumns(set) : BlockWidth();
  for (int64_t j = 0; j < size.n; j += width) {
    ForEachDepth(size.k, c.From(0, j), [&](int64_t p, int64_t terms, const Product& part) {
      MultiplyBlock(set, {size.m, std::min(width, size.n - j), terms}, a.From(0, p), b.From(p, j),
                    part);
    });
  }
}

bool Multiply(InstructionSet set, const ProductSize& size, const Strided& a, const Strided& b,
              const Product& c) {
  PackingBuffers* const buffers = OwnPackingBuffers();
  int64_t done = 0;
  if (buffers != nullptr && GainsBySwapping(size, b, c)) {
    done = size.n / kSlabRows * kSlabRows;
    (set == InstructionSet::kAvx512
         ? MultiplySwapped<LongVector>
         : MultiplySwapped<Vector>)({size.m, done, size.k}, a, b, c, *buffers);
  }
  return done == size.n ||
         PackAndMultiply(set, {size.m, size.n - done, size.k}, a, b.From(0, done), c.From(0, done));
}

bool Multiply(InstructionSet set, const ProductSize& size, const Strided& a, const StridedHalves& b,
              const Product& c) {
  return PackAndMultiply(set, size, a, b, c);
}

}  // namespace singa::cpu
