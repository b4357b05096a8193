#pragma once

// The kernels that move packed tokens into a padded batch and back, for attention on a GPU.

#include <algorithm>
#include <array>

#include "ops/rows/element.h"
#include "ops/rows/rows.h"

namespace singa::ops {

/// Features of a head, which one instruction moves.
template <typename Element, int N>
struct alignas(N * sizeof(Element)) FeatureVector {
  static constexpr int kSize = N;
  std::array<Element, N> values;
};
using FloatFeature = FeatureVector<float, 1>;
using BFloat16Features = FeatureVector<BFloat16Element, 8>;

/// Where some consecutive rows of a Packing lie in a dense batch [count, length, width]. Each
/// sample there has the shared prefix, then its own tokens, and then padding.
struct PaddedLayout {
  const float *starts, *rows, *positions;  ///< As in Packing.
  int all_rows;
  int first, count;  ///< The last samples may lie beyond all the rows, and have no tokens.
  int length;

  SINGA_HOST_DEVICE int shared() const { return static_cast<int>(starts[0]); }
  SINGA_HOST_DEVICE int StartOf(int sample) const {
    return static_cast<int>(starts[std::min(first + sample, all_rows)]);
  }
  /// The packed token at a place of the batch, or -1 for padding.
  SINGA_HOST_DEVICE int TokenAt(int sample, int place) const {
    if (place < shared()) return place;
    const int token = StartOf(sample) + place - shared();
    return token < StartOf(sample + 1) ? token : -1;
  }
};

/// How many queries and keys each sample has. None has fewer than one of each.
struct SampleLengths {
  int32_t *queries = nullptr, *keys = nullptr;
  float* float_keys = nullptr;  ///< For Padding.

  SINGA_HOST_DEVICE void Set(int64_t sample, int own_queries, int own_keys) const {
    queries[sample] = std::max(own_queries, 1);
    keys[sample] = std::max(own_keys, 1);
    float_keys[sample] = static_cast<float>(keys[sample]);
  }
};

/// Up to three packed tensors, each with its batch. Sizes count vectors.
template <typename Vector>
struct PaddedParts {
  struct Part {
    Vector *tokens = nullptr, *batch = nullptr;
    int64_t pitch = 0;  ///< Of the tokens.
    int width = 0;      ///< Of a token.
    int repeats = 1;    ///< How many times in a row the batch has each of its heads.
  };

  PaddedLayout layout;
  std::array<Part, 3> parts;
  int head_size;
  /// How many samples, from the first, have the prefix. The others have zeros there.
  int with_prefix;

  /// A loop would index the parts at run time, which takes a GPU's slow local memory.
  template <typename Visit>
  SINGA_HOST_DEVICE void ForEachPart(const Visit& visit) const {
    visit(parts[0]);
    visit(parts[1]);
    visit(parts[2]);
  }
};

/// Fills the batches, with zeros for padding. A row is one of their places.
template <typename Vector>
struct PadRows {
  static constexpr int64_t kCost = 4;
  int64_t rows;
  int width;
  PaddedParts<Vector> at;
  SampleLengths lengths;  ///< Optional.

  template <typename Loop>
  SINGA_HOST_DEVICE void operator()(int64_t row, Loop loop) const {
    const int sample = static_cast<int>(row) / at.layout.length;
    const int place = static_cast<int>(row) % at.layout.length;
    const bool left_out = place < at.layout.shared() && sample >= at.with_prefix;
    const int token = left_out ? -1 : at.layout.TokenAt(sample, place);
    const int size = at.head_size;
    at.ForEachPart([&](const auto& part) {
      loop.Each(part.width * part.repeats, [&](int j) {
        const int feature = j / size / part.repeats * size + j % size;
        part.batch[row * part.width * part.repeats + j] =
            token < 0 ? Vector{} : part.tokens[token * part.pitch + feature];
      });
    });
    if (lengths.keys == nullptr || place > 0 || !loop.first()) return;
    const int end = at.layout.StartOf(sample + 1);
    const int own = end - at.layout.StartOf(sample);
    const int queries = at.layout.shared() + own;
    lengths.Set(sample, queries,
                own > 0 ? static_cast<int>(at.layout.positions[end - 1]) + 1 : queries);
  }
};

/// The transpose of PadRows: a token gets the sum of its copies. A row is a token. The batch that
/// has the first row also gives filler its zeros, and later ones add to the prefix.
template <typename Vector>
struct UnpadRows {
  static constexpr int64_t kCost = 16;
  int64_t rows;
  int width;
  PaddedParts<Vector> at;

  template <typename Loop>
  SINGA_HOST_DEVICE void operator()(int64_t token, Loop loop) const {
    const PaddedLayout& layout = at.layout;
    const bool shared = token < layout.shared();
    const bool filler = layout.rows[token] < 0;
    const int sample = shared || filler ? 0 : static_cast<int>(layout.rows[token]) - layout.first;
    if (sample < 0 || sample >= layout.count || (filler && layout.first > 0)) return;
    const int own_copies = filler ? 0 : 1;
    const int samples = shared ? at.with_prefix : own_copies;
    const int64_t place = int64_t{sample} * layout.length + token +
                          (shared ? 0 : layout.shared() - layout.StartOf(sample));
    const int64_t size = at.head_size;
    at.ForEachPart([&](const auto& part) {
      loop.Each(part.width, [&](int j) {
        Vector& out = part.tokens[token * part.pitch + j];
        Sum sum;
        if (shared && layout.first > 0) sum.Add(out);
        for (int64_t other = 0; other < samples; ++other) {
          const Vector* const in =
              part.batch + (place + other * layout.length) * part.width * part.repeats;
          for (int copy = 0; copy < part.repeats; ++copy)
            sum.Add(in[(j / size * part.repeats + copy) * size + j % size]);
        }
        out = sum.Rounded();
      });
    });
  }

  struct Sum {
    std::array<float, Vector::kSize> values = {};

    SINGA_HOST_DEVICE void Add(Vector term) {
      for (int i = 0; i < Vector::kSize; ++i) values[i] += term.values[i];
    }
    SINGA_HOST_DEVICE Vector Rounded() const {
      Vector rounded{};
      for (int i = 0; i < Vector::kSize; ++i) rounded.values[i] = values[i];
      return rounded;
    }
  };
};

/// Finds the lengths of a batch that is already padded, of whose queries all count.
struct LengthRows {
  static constexpr int64_t kCost = 2;
  int64_t rows;  ///< It is 1.
  int width;     ///< The number of samples.
  int queries, keys;
  const float* marks;  ///< A length for each sample, as in Padding.
  SampleLengths lengths;

  template <typename Loop>
  SINGA_HOST_DEVICE void operator()(int64_t /*row*/, Loop loop) const {
    loop.Each(width, [&](int sample) {
      const float real =
          std::fmin(std::fmax(std::ceil(marks[sample]), 0.0F), static_cast<float>(keys));
      lengths.Set(sample, queries, static_cast<int>(real));
    });
  }
};

/// Zeroes what a fused kernel leaves undefined in such a batch. A row is a position.
struct ClearPaddingRows {
  static constexpr int64_t kCost = 1;
  int64_t rows;
  int width;
  int64_t length, pitch;
  Padding padding;
  bool queries;  ///< Those are padding only in a sample without any keys.
  BFloat16Element* x;

  template <typename Loop>
  SINGA_HOST_DEVICE void operator()(int64_t row, Loop loop) const {
    if (padding.IsReal(row / length, queries ? 0 : row % length)) return;
    loop.Each(width, [&](int j) { x[row * pitch + j] = 0; });
  }
};

/// Puts each packed token's key and value at its position in a cache [rows, capacity, 2 * width].
template <typename Element>
struct AppendToCacheRows {
  static constexpr int64_t kCost = 2;
  int64_t rows;
  int width;
  int64_t pitch, capacity;
  const float *token_rows, *positions;
  const Element *keys, *values;
  float* floats;  ///< The cache is one of these two.
  BFloat16Element* halves;

  template <typename Loop>
  SINGA_HOST_DEVICE void operator()(int64_t token, Loop loop) const {
    if (token_rows[token] < 0) return;
    const int64_t place =
        static_cast<int64_t>(token_rows[token]) * capacity + static_cast<int64_t>(positions[token]);
    loop.Each(2 * width, [&](int j) {
      const float value = j < width ? keys[token * pitch + j] : values[token * pitch + j - width];
      if (floats != nullptr) {
        floats[place * 2 * width + j] = value;
      } else {
        halves[place * 2 * width + j] = value;
      }
    });
  }
};

}  // namespace singa::ops
