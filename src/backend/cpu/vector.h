#pragma once

// For the few kernels that are written in whole vectors, as a compiler would not keep their state
// in registers. They need AVX2 at least, and run only where ParallelLoops::wide says so.

#include <bit>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#include "backend/cpu/instruction_set.h"
#include "core/bfloat16.h"
#include "core/ceil_divide.h"

namespace singa::cpu {

inline constexpr int64_t kLanes = 8;
inline constexpr int64_t kLine = 16;  ///< The floats in a cache line.
using Vector = float __attribute__((vector_size(kLanes * sizeof(float))));
/// AVX-512's.
using LongVector = float __attribute__((vector_size(kLine * sizeof(float))));

template <typename V>
inline constexpr int64_t kLanesOf = sizeof(V) / sizeof(float);

/// As many signed words of 32 bits.
template <typename V>
using WordsOf = decltype(V{} < V{});

/// Calls `body`, which is compiled for the instruction set that has vectors of this type.
template <typename V, typename Body>
void RunWith(const Body& body) {
  if constexpr (std::is_same_v<V, LongVector>) {
    RunAvx512(body);
  } else {
    RunAvx2(body);
  }
}

/// A vector of `lane(0)`, `lane(1)` and so on.
template <typename V, typename Lane>
[[gnu::always_inline]] inline V Generate(const Lane& lane) {
  return [&]<int... kLane>(std::integer_sequence<int, kLane...>) {
    return V{lane(kLane)...};
  }(std::make_integer_sequence<int, kLanesOf<V>>());
}

template <typename V = Vector>
[[gnu::always_inline]] inline V Load(const float* from) {
  V vector;
  std::memcpy(&vector, from, sizeof(vector));
  return vector;
}

[[gnu::always_inline]] inline void Store(const Vector& vector, float* to) {
  using Unaligned [[gnu::aligned(alignof(float))]] = Vector;
  static_assert(alignof(Unaligned) == alignof(float));
  // Unlike memcpy, this tells the compiler that only floats change.
  *reinterpret_cast<Unaligned*>(to) = vector;
}

[[gnu::always_inline]] inline void Store(const LongVector& vector, float* to) {
  using Unaligned [[gnu::aligned(alignof(float))]] = LongVector;
  static_assert(alignof(Unaligned) == alignof(float));
  *reinterpret_cast<Unaligned*>(to) = vector;
}

[[gnu::always_inline]] inline void Store(float value, float* to) { *to = value; }

/// From floats, or from the bits of bfloat16.
template <typename V = Vector>
[[gnu::always_inline]] inline V LoadAsFloats(const float* from) {
  return Load<V>(from);
}
template <typename V = Vector>
[[gnu::always_inline]] inline V LoadAsFloats(const uint16_t* from) {
  return std::bit_cast<V>(Generate<WordsOf<V>>([from](int lane) { return int32_t{from[lane]}; })
                          << 16);
}
inline float AsFloat(float value) { return value; }
inline float AsFloat(uint16_t bits) { return FromBFloat16(bits); }

/// Lets each lane change places with the one whose number differs in the bit `kDistance`.
template <int kDistance, typename V>
[[gnu::always_inline]] inline V Exchanged(const V& x) {
  return [&]<int... kLane>(std::integer_sequence<int, kLane...>) {
#if __has_builtin(__builtin_shufflevector)
    return __builtin_shufflevector(x, x, (kLane ^ kDistance)...);
#else
    return __builtin_shuffle(x, WordsOf<V>{(kLane ^ kDistance)...});
#endif
  }(std::make_integer_sequence<int, kLanesOf<V>>());
}

/// Combines all lanes in pairs, and gives the result in each.
template <typename V, int kDistance = kLanesOf<V> / 2>
[[gnu::always_inline]] inline V Fold(const V& x, const auto& combine) {
  if constexpr (kDistance == 0) {
    return x;
  } else {
    return Fold<V, kDistance / 2>(combine(x, Exchanged<kDistance>(x)), combine);
  }
}

/// The second level can wait for more lines at once than the first. The values are GCC's
/// localities.
enum class Cache : uint8_t { kFirst = 3, kSecond = 2 };

/// Asks for the cache line at so many elements from `base`, which need not exist.
template <Cache kInto = Cache::kFirst>
[[gnu::always_inline]] inline void Prefetch(const auto* base, int64_t offset) {
  const uintptr_t address = reinterpret_cast<uintptr_t>(base) + offset * sizeof(*base);
  // NOLINTNEXTLINE(performance-no-int-to-ptr): a pointer may not leave its array.
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, static_cast<int>(kInto));
}

/// ReLU, which keeps a NaN.
template <typename V>
[[gnu::always_inline]] inline V Rectified(const V& x) {
  return x < 0 ? V{} : x;
}

/// Picks lanes, of which those of `b` count from 8.
template <int... kLane>
[[gnu::always_inline]] inline Vector Shuffle(const Vector& a, const Vector& b) {
#if __has_builtin(__builtin_shufflevector)
  return __builtin_shufflevector(a, b, kLane...);
#else
  return __builtin_shuffle(a, b, decltype(a < b){kLane...});
#endif
}

constexpr int64_t RoundUp(int64_t size, int64_t unit) { return CeilDivide(size, unit) * unit; }

/// The size of the fewest equal parts of at most `most`, in whole units.
constexpr int64_t EvenPart(int64_t size, int64_t most, int64_t unit = 1) {
  return RoundUp(CeilDivide(size, CeilDivide(size, most)), unit);
}

/// Room for so many floats in an odd number of cache lines. Rows that lie that far apart spread
/// over all of a cache's sets.
constexpr int64_t Skewed(int64_t floats) { return RoundUp(floats, kLine) | kLine; }

/// Brings the floats [begin, end) from `base` into the cache, a little in each of some turns.
class Fetcher {
 public:
  Fetcher() = default;
  Fetcher(const float* base, int64_t begin, int64_t end, int64_t turns)
      : base_(base), next_(begin), lines_(CeilDivide(end - begin, turns * kLine)) {}

  void Advance() {
    for (int64_t i = 0; i < lines_; ++i, next_ += kLine) Prefetch(base_, next_);
  }

 private:
  const float* base_ = nullptr;
  int64_t next_ = 0;
  int64_t lines_ = 0;
};

}  // namespace singa::cpu
