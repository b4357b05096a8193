#include "backend/cpu/gemm/int8.h"

#include "backend/cpu/gemm/int8_blocks.h"
#include "backend/cpu/gemm/tiles.h"

#ifdef __x86_64__
#include <immintrin.h>
#define SINGA_VNNI SINGA_AVX512 ",avx512vnni"
#define SINGA_AVX_VNNI "avx2,fma,avxvnni"
#endif

namespace singa::cpu {
namespace {

static_assert(sizeof(Int8Panel) == kPanel * ops::Factor::kInt8Bytes);

#ifdef __x86_64__

// A compiler that may fuse a product with a sum need not do so for every size of tile, and a row's
// bits would then depend on its batch.

[[gnu::target("avx2,fma")]] void AddProduct(Vector& sum, const Vector& a, const Vector& b) {
  sum = _mm256_fmadd_ps(a, b, sum);
}

[[gnu::target(SINGA_AVX512)]] void AddProduct(LongVector& sum, const LongVector& a,
                                              const LongVector& b) {
  sum = _mm512_fmadd_ps(a, b, sum);
}

// Each way to multiply has its vectors, the size of its tiles, and what is added to the right
// factor's terms, as the VNNI instructions take them without a sign.

struct LongVnni {
  using V = LongVector;
  static constexpr int kRows = 6, kVectors = 4, kOffset = 128;
  [[gnu::target(SINGA_VNNI)]] static void Add(WordsOf<V>& sum, int32_t left,
                                              const WordsOf<V>& right) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(right), "v"(_mm512_set1_epi32(left)));
  }
  template <typename Body>
  SINGA_KERNEL_FOR(SINGA_VNNI)
  static void Run(Body body) {
    body();
  }
};

struct ShortVnni {
  using V = Vector;
  static constexpr int kRows = 6, kVectors = 2, kOffset = 128;
  [[gnu::target(SINGA_AVX_VNNI)]] static void Add(WordsOf<V>& sum, int32_t left,
                                                  const WordsOf<V>& right) {
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(right), "x"(_mm256_set1_epi32(left)));
  }
  template <typename Body>
  SINGA_KERNEL_FOR(SINGA_AVX_VNNI)
  static void Run(Body body) {
    body();
  }
};

/// AVX2 adds two products in 16 bits. They fit if the factor without a sign is a magnitude.
struct PlainAvx2 {
  using V = Vector;
  static constexpr int kRows = 4, kVectors = 2, kOffset = 0;
  [[gnu::target("avx2")]] static void Add(WordsOf<V>& sum, int32_t left, const WordsOf<V>& right) {
    const auto weights = reinterpret_cast<__m256i>(right);
    const __m256i pairs = _mm256_maddubs_epi16(_mm256_abs_epi8(weights),
                                               _mm256_sign_epi8(_mm256_set1_epi32(left), weights));
    sum += reinterpret_cast<WordsOf<V>>(_mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
  }
  static void Run(const auto& body) { RunAvx2(body); }
};

void WithBytes(InstructionSet set, const auto& work) {
  if (set == InstructionSet::kAvx512 && HasVnni(set)) return work(LongVnni());
  if (HasVnni(InstructionSet::kAvx2)) return work(ShortVnni());
  work(PlainAvx2());
}

#else

void WithBytes(InstructionSet /*set*/, const auto& /*work*/) { __builtin_unreachable(); }

#endif

/// The most blocks of a sum, and the most rows, that are rounded at once.
constexpr int64_t kMostBlocks = 16;
constexpr int64_t kMostRows = 192;
static_assert(kMostBlocks * kMostRows * sizeof(Int8Block) <= sizeof(PackingBuffers::left));

/// Parts of the packed factors. The left one has a block of each of its rows, and then the next.
struct Blocks {
  const Int8Block* left;
  int64_t rows;
  const Int8Panel* right;
  int64_t panel;  ///< From one panel to the next.
  int64_t count;

  Blocks From(int64_t i, int64_t j) const {
    return {left + i, rows, right + j / kPanel * panel, panel, count};
  }
};

template <typename Bytes, int kRows, int kVectors>
void MultiplyInt8Tile(Blocks blocks, const Product& c) {
  using V = Bytes::V;
  using Words = WordsOf<V>;
  const auto panel = [&](int v) { return blocks.right + v * kLanesOf<V> / kPanel * blocks.panel; };
  const auto lane = [](int v) { return v * kLanesOf<V> % kPanel; };
  const auto each = [](const auto& visit) {
#pragma GCC unroll 24
    for (int at = 0; at < kRows * kVectors; ++at) visit(at / kVectors, at % kVectors);
  };
  Tile<V, kRows, kVectors> sums{};
  for (; blocks.count > 0; --blocks.count, blocks.left += blocks.rows, ++blocks.right) {
    Tile<Words, kRows, kVectors> exact;
    each([&](int i, int v) { exact[i][v] = Words{} - Bytes::kOffset * blocks.left[i].sum; });
#pragma GCC unroll 2
    for (int word = 0; word < kBlockWords; ++word) {
      std::array<Words, kVectors> line;
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) {
        const int32_t* const from = &panel(v)->words[word][lane(v)];
        if (kRows < Bytes::kRows)
          Prefetch<Cache::kSecond>(from, kVectors * blocks.panel * sizeof(Int8Panel) / 4);
        std::memcpy(&line[v], from, sizeof(Words));
      }
      each([&](int i, int v) { Bytes::Add(exact[i][v], blocks.left[i].words[word], line[v]); });
    }
    each([&](int i, int v) {
      AddProduct(sums[i][v], __builtin_convertvector(exact[i][v], V),
                 blocks.left[i].scale * Load<V>(&panel(v)->scales[lane(v)]));
    });
  }
  StoreTile<V, kRows, kVectors>(sums, c);
}

/// Some columns stay in the cache while all the rows go by.
template <typename Bytes, int kVectors>
void MultiplyStrip(const Blocks& blocks, int64_t columns, const Product& c) {
  ForEachHeight<Bytes::kRows>(blocks.rows, [&](auto height, int64_t first, int64_t rows) {
    constexpr int kRows = decltype(height)::value;
    Bytes::Run([=] {
      for (int64_t i = first; i < first + rows; i += kRows) {
        const auto multiply = [&](const Product& tile) {
          MultiplyInt8Tile<Bytes, kRows, kVectors>(blocks.From(i, 0), tile);
        };
        if (kVectors * kLanesOf<typename Bytes::V> == kPanel && columns < kPanel) {
          KeepFirstColumns<kRows>(columns, c.From(i, 0), multiply);
        } else {
          multiply(c.From(i, 0));
        }
      }
    });
  });
}

template <typename Bytes>
void QuantizeAndMultiply(const ProductSize& size, const Strided& a, const Int8Panel* b,
                         const Product& c, Int8Block* room) {
  using V = Bytes::V;
  constexpr int64_t kWidth = Bytes::kVectors * kLanesOf<V>;
  ForEachDepth<kMostBlocks * kBlockTerms, kBlockTerms>(
      size.k, c, [&](int64_t p, int64_t terms, const Product& part) {
        const Blocks blocks{room, size.m, b + p / kBlockTerms, CeilDivide(size.k, kBlockTerms),
                            CeilDivide(terms, kBlockTerms)};
        Bytes::Run([=] {
          for (int64_t i = 0; i < size.m; ++i) {
            for (int64_t at = 0; at < terms; at += kBlockTerms)
              room[at / kBlockTerms * size.m + i] = Quantize<V>(a.From(i, p + at).data, terms - at);
          }
        });
        int64_t j = 0;
        for (; j + kWidth <= size.n; j += kWidth)
          MultiplyStrip<Bytes, Bytes::kVectors>(blocks.From(0, j), kWidth, part.From(0, j));
        for (; j < size.n; j += kPanel)
          MultiplyStrip<Bytes, kPanel / kLanesOf<V>>(blocks.From(0, j), size.n - j,
                                                     part.From(0, j));
      });
}

template <typename Bytes, typename Element>
void FillPanel(const StridedMatrix<Element>& b, int64_t terms, int64_t columns, Int8Panel& panel) {
  std::array<std::array<Element, kBlockTerms>, kPanel> turned;
  for (int64_t p = 0; b.row != 1 && p < terms; ++p) {
    for (int64_t j = 0; j < columns; ++j) turned[j][p] = b.data[p * b.row + j];
  }
  for (int64_t j = 0; j < kPanel; ++j) {
    const Int8Block block =
        j >= columns
            ? Int8Block{}
            : Quantize<typename Bytes::V>(b.row == 1 ? b.From(0, j).data : turned[j].data(), terms);
    for (int word = 0; word < kBlockWords; ++word)
      panel.words[word][j] = block.words[word] ^ static_cast<int32_t>(Bytes::kOffset * 0x01010101U);
    panel.scales[j] = block.scale;
  }
}

template <typename Element>
void FillPanels(InstructionSet set, const StridedMatrix<Element>& b, int64_t k, int64_t n,
                Int8Panel* room) {
  WithBytes(set, [&]<typename Bytes>(Bytes) {
    Bytes::Run([=] {
      Int8Panel* next = room;
      for (int64_t j = 0; j < n; j += kPanel) {
        for (int64_t p = 0; p < k; p += kBlockTerms)
          FillPanel<Bytes>(b.From(p, j), std::min(kBlockTerms, k - p), std::min(kPanel, n - j),
                           *next++);
      }
    });
  });
}

}  // namespace

void PackInt8(InstructionSet set, const Strided& b, int64_t k, int64_t n, Int8Panel* room) {
  FillPanels(set, b, k, n, room);
}

void PackInt8(InstructionSet set, const StridedHalves& b, int64_t k, int64_t n, Int8Panel* room) {
  FillPanels(set, b, k, n, room);
}

void MultiplyInInt8(InstructionSet set, const ProductSize& size, const Strided& a,
                    const Int8Panel* b, const Product& c, PackingBuffers& buffers) {
  auto* const room = new (buffers.left.data()) Int8Block[kMostBlocks * kMostRows];
  const int64_t rows = EvenPart(size.m, kMostRows, kTileRows);
  WithBytes(set, [&]<typename Bytes>(Bytes) {
    for (int64_t i = 0; i < size.m; i += rows) {
      QuantizeAndMultiply<Bytes>({std::min(rows, size.m - i), size.n, size.k}, a.From(i, 0), b,
                                 c.From(i, 0), room);
    }
  });
}

}  // namespace singa::cpu
