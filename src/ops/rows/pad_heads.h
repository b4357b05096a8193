#pragma once

#include <array>

#include "ops/rows/element.h"
#include "ops/rows/pad.h"

namespace singa::ops {

/// Features of a head, which one instruction moves.
struct alignas(16) FeatureVector {
  static constexpr int kSize = 8;
  std::array<BFloat16Element, kSize> values;
};

/// Up to three packed bfloat16 tensors, and the batch that has them side by side at each place, all
/// with the same number of heads. Sizes count vectors, and `layout.repeats` is not used.
struct PaddedHeads {
  struct Part {
    FeatureVector* tokens;
    int64_t pitch;
    int repeats;  ///< How many times in a row the batch has each of its heads.
  };

  PaddedLayout layout;
  std::array<Part, 3> parts;
  int part_width;  ///< In the batch.
  FeatureVector* batch;
  /// How many samples, from the first, have the prefix. The others have zeros there.
  int with_prefix;
};

/// Fills the batch, with zeros for padding. A row is one of its places.
struct PadHeadsRows {
  static constexpr int64_t kCost = 4;
  int64_t rows;
  int width;
  PaddedHeads at;

  template <typename Loop>
  SINGA_HOST_DEVICE void operator()(int64_t row, Loop loop) const {
    const int sample = static_cast<int>(row) / at.layout.length;
    const int position = static_cast<int>(row) % at.layout.length;
    const bool left_out = position < at.layout.shared && sample >= at.with_prefix;
    const int token = left_out ? -1 : at.layout.TokenAt(sample, position);
    const int size = at.layout.head_size;
    loop.Each(width, [&](int j) {
      const PaddedHeads::Part& part = at.parts[j / at.part_width];
      const int feature = j % at.part_width / size / part.repeats * size + j % size;
      at.batch[row * width + j] =
          token < 0 ? FeatureVector{} : part.tokens[token * part.pitch + feature];
    });
  }
};

/// The transpose of PadHeadsRows: a token gets the sum of its copies.
struct UnpadHeadsRows {
  static constexpr int64_t kCost = 16;
  int64_t rows;
  int width;
  PaddedHeads at;
  bool adds_to_prefix;

  template <typename Loop>
  SINGA_HOST_DEVICE void operator()(int64_t row, Loop loop) const {
    const int sample = static_cast<int>(row) / at.layout.length;
    const int position = static_cast<int>(row) % at.layout.length;
    const int token = at.layout.TokenAt(sample, position);
    const bool shared = position < at.layout.shared;
    const int samples = shared ? at.with_prefix : 1;
    if (token < 0 || samples == 0 || (shared && sample > 0)) return;
    const int64_t size = at.layout.head_size;
    loop.Each(width, [&](int j) {
      const PaddedHeads::Part& part = at.parts[j / at.part_width];
      const int head = j % at.part_width / at.layout.head_size;
      if (head % part.repeats != 0) return;
      FeatureVector& out =
          part.tokens[token * part.pitch + head / part.repeats * size + j % at.layout.head_size];
      Sum sum;
      if (shared && adds_to_prefix) sum.Add(out);
      for (int64_t other = 0; other < samples; ++other) {
        const FeatureVector* const in = at.batch + (row + other * at.layout.length) * width + j;
        for (int copy = 0; copy < part.repeats; ++copy) sum.Add(in[copy * size]);
      }
      out = sum.Rounded();
    });
  }

  struct Sum {
    std::array<float, FeatureVector::kSize> values = {};

    SINGA_HOST_DEVICE void Add(FeatureVector term) {
      for (int i = 0; i < FeatureVector::kSize; ++i) values[i] += term.values[i];
    }
    SINGA_HOST_DEVICE FeatureVector Rounded() const {
      FeatureVector rounded{};
      for (int i = 0; i < FeatureVector::kSize; ++i) rounded.values[i] = values[i];
      return rounded;
    }
  };
};

}  // namespace singa::ops
