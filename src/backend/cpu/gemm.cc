// A few rows of the left factor stay in the first-level cache, while a block of the right one goes
// by from the second. Packing a large weight for a few rows would take as long as the product, so
// the two factors then change places.

#include "backend/cpu/gemm.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <new>

#include "core/bfloat16.h"
#include "ops/kernels/formulas.h"

namespace singa::cpu {
namespace {

/// The most columns of a packed block, which then takes half of a small second-level cache.
constexpr int64_t kBlockWidth = 256;
/// The rows of a transposed left factor that are copied at once: whole tiles and cache lines.
constexpr int64_t kSlabRows = 48;

constexpr int64_t kSlabDepth = kBlockDepth + kLanes;
/// A left factor is read where it lies if a tile's rows span no more floats than these.
constexpr int64_t kReadInPlace = 4096;

/// The most rows, and the most elements, of a left factor that changes places with the right one.
constexpr int64_t kMostSwappedRows = 256;
constexpr int64_t kMostSwapped = int64_t{1} << 18;
static_assert(kMostSwappedRows <= kSlabDepth);

struct alignas(64) Buffers {
  std::array<float, kBlockDepth * kBlockWidth> block;
  std::array<float, kSlabDepth * kSlabRows> slab;
  std::array<float, kMostSwapped> swapped;
};

/// With kFetches, it asks for the next tile's rows of `a`, whose terms are neighbours.
template <typename V, int kRows, int kVectors, bool kFetches = false>
void MultiplyTile(int64_t k, const Strided& a, const Panels& b, const Product& c) {
  std::array<std::array<V, kVectors>, kRows> sums{};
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
      for (int v = 0; v < kVectors; ++v) sums[i][v] += left[i * a.row] * line[v];
    }
  }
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

/// `size` is whole tiles.
template <typename V, int kRows, int kVectors>
void MultiplyTiles(const ProductSize& size, const Strided& a, const Panels& b, const Product& c) {
  constexpr int64_t kColumns = kVectors * kLanesOf<V>;
  RunWith<V>([=] {
    for (int64_t i = 0; i < size.m; i += kRows) {
      const int64_t ahead = size.k < kBlockDepth && i + kRows < size.m ? kRows : 0;
      Panels panel = b;
      Product tile = c.From(i, 0);
      for (int64_t j = 0; j < size.n; j += kColumns) {
        // A short sum would end before its own tile has come from memory.
#pragma GCC unroll 24
        for (int line = 0; line < kRows * kColumns / kLine; ++line)
          Prefetch(tile.data, (ahead + line % kRows) * c.row + line / kRows * kLine);
        MultiplyTile<V, kRows, kVectors>(size.k, a.From(i, 0), panel, tile);
        panel = panel.From(0, kColumns);
        tile = tile.From(0, kColumns);
      }
    }
  });
}

/// The last columns, which fill no panel, go through a tile of their own.
template <typename V, int kRows, int kVectors>
void MultiplyRest(const ProductSize& size, const Strided& a, const Panels& b, const Product& c) {
  RunWith<V>([=] {
    for (int64_t top = 0; top < size.m; top += kRows) {
      std::array<float, kRows * kPanel> tile{};
      MultiplyTile<V, kRows, kVectors>(size.k, a.From(top, 0), b, {tile.data(), kPanel});
      for (int64_t i = 0; i < kRows; ++i) {
        for (int64_t j = 0; j < size.n; ++j) {
          float& target = c.data[(top + i) * c.row + j];
          float sum = tile[i * kPanel + j];
          if (c.adds) sum += target;
          if (c.bias != nullptr) sum += c.bias[j];
          target = c.relu ? ops::Relu{}(sum) : sum;
        }
      }
    }
  });
}

/// In the widest tiles that fit. `size.m` is a multiple of kRows.
template <int kRows>
void MultiplyRows(InstructionSet set, const ProductSize& size, const Strided& a, const Panels& b,
                  const Product& c) {
  int64_t done = 0;
  const auto take = [&](int64_t unit, const auto& multiply) {
    const int64_t columns = (size.n - done) / unit * unit;
    if (columns > 0) multiply({size.m, columns, size.k}, a, b.From(0, done), c.From(0, done));
    done += columns;
  };
  if (set == InstructionSet::kAvx512) {
    take(4 * kPanel, MultiplyTiles<LongVector, kRows, 4>);
    take(2 * kPanel, MultiplyTiles<LongVector, kRows, 2>);
    take(kPanel, MultiplyTiles<LongVector, kRows, 1>);
    take(1, MultiplyRest<LongVector, kRows, 1>);
  } else {
    take(kPanel, MultiplyTiles<Vector, kRows, 2>);
    take(1,
         size.n - done > kLanes ? MultiplyRest<Vector, kRows, 2> : MultiplyRest<Vector, kRows, 1>);
  }
}

constexpr std::array kByHeight = {MultiplyRows<1>, MultiplyRows<2>, MultiplyRows<3>,
                                  MultiplyRows<4>, MultiplyRows<5>, MultiplyRows<6>};

/// In tiles of two heights that differ by one, as a low one cannot keep the multipliers busy.
void MultiplyBlock(InstructionSet set, const ProductSize& size, const Strided& a, const Panels& b,
                   const Product& c) {
  const int64_t tiles = CeilDivide(size.m, kTileRows);
  int64_t height = kTileRows;
  while (tiles * (height - 1) >= size.m) --height;
  const int64_t in_low = (tiles * height - size.m) * (height - 1);
  const int64_t in_high = size.m - in_low;
  kByHeight[height - 1](set, {in_high, size.n, size.k}, a, b, c);
  if (in_low > 0)
    kByHeight[height - 2](set, {in_low, size.n, size.k}, a.From(in_high, 0), b, c.From(in_high, 0));
}

[[gnu::always_inline]] inline Vector LoadAsFloats(const float* from) { return Load(from); }

[[gnu::always_inline]] inline Vector LoadAsFloats(const uint16_t* from) {
  using Words = uint32_t __attribute__((vector_size(sizeof(Vector))));
  const Words words = Generate<Words>([from](int lane) { return uint32_t{from[lane]}; }) << 16;
  Vector floats;
  std::memcpy(&floats, &words, sizeof(floats));
  return floats;
}

float AsFloat(float value) { return value; }
float AsFloat(uint16_t bits) { return FromBFloat16(bits); }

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
    const int64_t height = std::min(kTileRows, size.m - i);
    kByHeight[height - 1](set, {height, size.n, size.k}, {room + i * kSlabDepth, 1, kTileRows}, b,
                          c.From(i, 0));
  }
}

/// Computes kTileRows rows from column `j` to `width`, in the widest tiles that fit.
template <typename V, int kVectors>
void MultiplyStrip(int64_t j, int64_t width, int64_t k, const Strided& a, const Panels& b,
                   const Product& c) {
  for (constexpr int64_t kWidth = kVectors * kLanesOf<V>; j + kWidth <= width; j += kWidth) {
    if (j == 0) {
      MultiplyTile<V, kTileRows, kVectors, true>(k, a, b, c);
    } else {
      MultiplyTile<V, kTileRows, kVectors>(k, a, b.From(0, j), c.From(0, j));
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
         size.k >= kBlockDepth / 2 && rows <= kMostSwappedRows && rows * size.k <= kMostSwapped;
}

/// Computes the transpose of the product, so that the columns of `b` are read where they lie.
/// `size.n` is a multiple of kSlabRows.
template <typename V>
void MultiplySwapped(const ProductSize& size, const Strided& a, const Strided& b, const Product& c,
                     Buffers& buffers) {
  constexpr int kVectors = std::is_same_v<V, LongVector> ? 4 : 2;
  const int64_t width = RoundUp(size.m, kLanesOf<V>);
  const Strided left{b.data, b.column, 1};
  const Panels right = Pack({a.data, a.column, a.row}, size.k, size.m, buffers.swapped.data());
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

/// The calling thread's. Null if there is no memory for them.
Buffers* OwnBuffers() {
  thread_local std::unique_ptr<Buffers> buffers;
  if (!buffers) buffers.reset(new (std::nothrow) Buffers);
  return buffers.get();
}

template <typename Element>
bool PackAndMultiply(InstructionSet set, const ProductSize& size, const Strided& a,
                     const StridedMatrix<Element>& b, const Product& c) {
  Buffers* const buffers = OwnBuffers();
  if (buffers == nullptr) return false;

  const int64_t tile = TileColumns(set);
  const int64_t room = kBlockDepth * kBlockWidth / std::clamp(size.k, kBlockDepth / 4, kBlockDepth);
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

void ReservePackingBuffers() { OwnBuffers(); }

Panels Pack(const Strided& b, int64_t k, int64_t n, float* room) {
  RunAvx2([=] { FillPanels(b, k, n, room); });
  return {room, kPanel, kPanel * k};
}

void Multiply(InstructionSet set, const ProductSize& size, const Strided& a, const Panels& b,
              const Product& c) {
  if (size.k <= kBlockDepth && size.n <= kBlockWidth) {
    MultiplyBlock(set, size, a, b, c);
    return;
  }
  const int64_t width = size.m <= 4 * kTileRows ? TileColumns(set) : kBlockWidth;
  for (int64_t j = 0; j < size.n; j += width) {
    ForEachDepth(size.k, c.From(0, j), [&](int64_t p, int64_t terms, const Product& part) {
      MultiplyBlock(set, {size.m, std::min(width, size.n - j), terms}, a.From(0, p), b.From(p, j),
                    part);
    });
  }
}

bool Multiply(InstructionSet set, const ProductSize& size, const Strided& a, const Strided& b,
              const Product& c) {
  Buffers* const buffers = OwnBuffers();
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
