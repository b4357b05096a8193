#pragma once

#include <array>
#include <span>

#include "ops/rows/rows.h"
#include "ops/runtime/packing.h"

namespace singa::ops {

/// Where some consecutive sequences of packed tokens lie in a dense batch [count, length, width].
/// Each sample there has the shared prefix, then its own tokens, and then padding.
struct PaddedLayout {
  static constexpr int kMostSamples = 32;
  using Starts = std::array<int, kMostSamples + 1>;

  int count;
  int shared;  ///< The length of the prefix, which is the first of the packed tokens.
  int length;
  int head_size;
  int repeats;    ///< How many times in a row the batch has each head of a token.
  Starts starts;  ///< Each sample's first own token, and then the end.

  /// The packed token at a place of the batch, or -1 for padding.
  SINGA_HOST_DEVICE int TokenAt(int sample, int position) const {
    if (position < shared) return position;
    const int token = starts[sample] + position - shared;
    return token < starts[sample + 1] ? token : -1;
  }
};

/// The starts of consecutive segments. Any samples beyond those are empty.
inline PaddedLayout::Starts StartsOf(std::span<const Packing::Segment> segments) {
  PaddedLayout::Starts starts;
  starts.fill(static_cast<int>(segments.back().end));
  for (size_t i = 0; i < segments.size(); ++i) starts[i] = static_cast<int>(segments[i].begin);
  return starts;
}

/// Fills the batch, with zeros for padding. A row is one of its places.
struct PadRows {
  static constexpr int64_t kCost = 2;
  int64_t rows;
  int width;  ///< That of the batch.
  PaddedLayout layout;
  Lines packed;  ///< [1, tokens, width / repeats]
  float* padded;
  float* lengths;  ///< If not null, it gets each sample's, without the padding.

  template <typename Loop>
  SINGA_HOST_DEVICE void operator()(int64_t row, Loop loop) const {
    const int sample = static_cast<int>(row) / layout.length;
    const int position = static_cast<int>(row) % layout.length;
    const int token = layout.TokenAt(sample, position);
    const int size = layout.head_size;
    const int run = size * layout.repeats;
    loop.Each(width, [&](int j) {
      padded[row * width + j] = token < 0 ? 0 : packed.At(0, token)[j / run * size + j % size];
    });
    if (lengths != nullptr && position == 0 && loop.first()) {
      lengths[sample] =
          static_cast<float>(layout.shared + layout.starts[sample + 1] - layout.starts[sample]);
    }
  }
};

/// The transpose of PadRows: a token gets the sum of its copies. It overwrites the samples' own
/// tokens, and adds to those of the prefix.
struct UnpadRows {
  static constexpr int64_t kCost = 4;
  int64_t rows;
  int width;  ///< That of a packed token.
  PaddedLayout layout;
  const float* padded;
  Lines packed;

  template <typename Loop>
  SINGA_HOST_DEVICE void operator()(int64_t row, Loop loop) const {
    const int sample = static_cast<int>(row) / layout.length;
    const int position = static_cast<int>(row) % layout.length;
    const int token = layout.TokenAt(sample, position);
    const bool shared = position < layout.shared;
    if (token < 0 || (shared && sample > 0)) return;
    float* const out = packed.At(0, token);
    const int64_t size = layout.head_size;
    const int repeats = layout.repeats;
    loop.Each(width, [&](int j) {
      float sum = shared ? out[j] : 0;
      for (int64_t other = 0; other < (shared ? layout.count : 1); ++other) {
        const float* const in = padded + (row + other * layout.length) * width * repeats;
        for (int copy = 0; copy < repeats; ++copy)
          sum += in[(j / size * repeats + copy) * size + j % size];
      }
      out[j] = sum;
    });
  }
};

}  // namespace singa::ops
