#pragma once

#include "ops/kernels/entry.h"
#include "ops/rows/rows.h"

namespace singa::ops {

struct LookUpRows {
  static constexpr int64_t kCost = 1;
  int64_t rows;
  int width;
  int64_t entries, id_stride;
  const float* table;  ///< Null stands for the identity matrix.
  const float* ids;
  float* y;

  template <typename Loop>
  SINGA_HOST_DEVICE void operator()(int64_t row, Loop loop) const {
    const int64_t entry = EntryOf(ids[row * id_stride], entries);
    float* const out = y + row * width;
    if (entry < 0) {
      loop.Each(width, [&](int j) { out[j] = NAN; });
    } else if (table == nullptr) {
      loop.Each(width, [&](int j) { out[j] = j == entry ? 1 : 0; });
    } else {
      loop.Each(width, [&](int j) { out[j] = table[entry * width + j]; });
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
  const float *ids, *dy;
  float* dtable;

  template <typename Loop>
  SINGA_HOST_DEVICE void operator()(int64_t row, Loop loop) const {
    for (int64_t i = 0; i < count; ++i) {
      const int64_t entry = EntryOf(ids[i * id_stride], entries);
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
