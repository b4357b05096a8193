#pragma once

#include "core/bfloat16.h"
#include "ops/kernels/entry.h"
#include "ops/rows/rows.h"

namespace singa::ops {

/// Elements of float32, bfloat16 or int64. At most one pointer is set.
struct StoredElements {
  const float* floats = nullptr;
  const uint16_t* halves = nullptr;
  const int64_t* integers = nullptr;

  StoredElements() = default;
  /// `x` may be undefined.
  explicit StoredElements(const Tensor& x) {
    if (x.dtype() == DType::kBFloat16) {
      halves = static_cast<const uint16_t*>(x.address());
    } else if (x.dtype() == DType::kInt64) {
      integers = x.device_data<int64_t>();
    } else {
      floats = FloatsOf(x);
    }
  }

  /// Returns which of so many entries the id at that place names, or -1.
  SINGA_HOST_DEVICE int64_t EntryAt(int64_t place, int64_t entries) const {
    if (integers == nullptr) return EntryOf(floats[place], entries);
    return integers[place] >= 0 && integers[place] < entries ? integers[place] : -1;
  }

  /// Writes `count` of them, from `first` on, as floats.
  template <typename Loop>
  SINGA_HOST_DEVICE void Widen(int64_t first, int count, float* out, Loop loop) const {
    if (halves != nullptr) {
      loop.Each(count, [&](int j) { out[j] = FromBFloat16(halves[first + j]); });
    } else if (integers != nullptr) {
      loop.Each(count, [&](int j) { out[j] = static_cast<float>(integers[first + j]); });
    } else {
      loop.Each(count, [&](int j) { out[j] = floats[first + j]; });
    }
  }
};

/// The last row may be short.
struct WidenRows {
  static constexpr int64_t kCost = 1;
  int64_t rows;
  int width;
  int64_t size;
  StoredElements x;
  float* y;

  template <typename Loop>
  SINGA_HOST_DEVICE void operator()(int64_t row, Loop loop) const {
    const int64_t left = size - row * width;
    x.Widen(row * width, left < width ? static_cast<int>(left) : width, y + row * width, loop);
  }
};

struct LookUpRows {
  static constexpr int64_t kCost = 1;
  int64_t rows;
  int width;
  int64_t entries, id_stride;
  StoredElements table;  ///< None stands for the identity matrix.
  StoredElements ids;
  float* y;

  template <typename Loop>
  SINGA_HOST_DEVICE void operator()(int64_t row, Loop loop) const {
    const int64_t entry = ids.EntryAt(row * id_stride, entries);
    float* const out = y + row * width;
    if (entry < 0) {
      loop.Each(width, [&](int j) { out[j] = NAN; });
    } else if (table.floats == nullptr && table.halves == nullptr) {
      loop.Each(width, [&](int j) { out[j] = j == entry ? 1 : 0; });
    } else {
      table.Widen(entry * width, width, out, loop);
    }
  }
};

/// A "row" owns the entries with its remainder, and adds to them in the order of the ids.
struct LookUpBackwardRows {
  static constexpr int64_t kCost = 16;
  static constexpr int64_t kOwners = 64;
  int64_t rows;
  int width;
  int64_t entries, count, id_stride;
  StoredElements ids;
  const float* dy;
  float* dtable;

  template <typename Loop>
  SINGA_HOST_DEVICE void operator()(int64_t row, Loop loop) const {
    for (int64_t i = 0; i < count; ++i) {
      const int64_t entry = ids.EntryAt(i * id_stride, entries);
      if (entry % kOwners != row) continue;
      loop.Each(width, [&](int j) { dtable[entry * width + j] += dy[i * width + j]; });
    }
  }
};

struct RankRows {
  static constexpr int64_t kCost = 64;
  int64_t rows;
  int width, wanted;
  const float* x;
  float* indices;

  template <typename Loop>
  SINGA_HOST_DEVICE void operator()(int64_t row, Loop loop) const {
    const float* const in = x + row * width;
    const auto score = [&](int j) { return std::isnan(in[j]) ? INFINITY : in[j]; };
    loop.Each(width, [&](int j) {
      const float own = score(j);
      int ahead = 0;
      for (int k = 0; k < width && ahead < wanted; ++k) {
        ahead += static_cast<int>(k > j ? score(k) >= own : score(k) > own);
      }
      if (ahead < wanted) indices[row * wanted + ahead] = static_cast<float>(j);
    });
  }
};

}  // namespace singa::ops
