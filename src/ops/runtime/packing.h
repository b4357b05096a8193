#pragma once

#include <algorithm>
#include <bit>
#include <compare>
#include <cstdint>
#include <vector>

#include "singa/core/tensor.h"

namespace singa::ops {

/// A batch of sequences without its padding. The tokens of all rows lie one after another, and a
/// tensor that would be [rows, length, ...] is [1, tokens, ...]. It changes with each batch.
///
/// On a GPU, filler tokens bring the batch up to the sizes of its bucket. They are in no row, have
/// finite values and get a gradient of zero. An op there reads the rows from the tensors and not
/// from `segments`, so that its work on one batch can be replayed for any other of that bucket.
struct Packing {
  /// Consecutive tokens of one row.
  struct Segment {
    int64_t row = 0;
    int64_t begin = 0, end = 0;  ///< Among the packed tokens.
    /// That of its first token in its row. The tokens before are in attention's cache if there is
    /// one. Otherwise they are a prefix that all rows share, and are the first of the batch.
    int64_t position = 0;

    int64_t size() const { return end - begin; }
  };

  /// Bounds on a batch's sizes.
  struct Bucket {
    int64_t tokens = 0, scored = 0;
    int64_t queries = 0;  ///< The tokens of a row that are in this batch, with a shared prefix.
    int64_t keys = 0;     ///< The same with those in the cache.
    bool full = false;    ///< Whether each row has `length` tokens of its own.

    auto operator<=>(const Bucket&) const = default;
  };

  /// Returns the length of the bucket for rows of up to so many tokens. There are two for each
  /// doubling, as each may have to compile its kernels.
  int64_t BucketLengthFor(int64_t tokens) const { return std::min(length, RoundUp(tokens, 2)); }
  /// Rounds up to a multiple of 64, of which there are at most `steps` for each doubling.
  static int64_t RoundUp(int64_t count, int64_t steps) {
    const int64_t step =
        std::max<int64_t>(64, static_cast<int64_t>(std::bit_floor<uint64_t>(count)) / steps);
    return (count + step - 1) / step * step;
  }

  int64_t length = 0;  ///< That of a padded row, which no row exceeds.
  std::vector<Segment> segments = {};
  Bucket bucket = {};
  Tensor positions = {};  ///< Float [tokens]: each token's within its row.
  Tensor rows = {};       ///< Float [tokens]: each token's. It is 0 in a prefix, and -1 for filler.
  /// Float [rows + 1]: where each row's own tokens start, and where the last row's end.
  Tensor starts = {};
  /// Float: the numbers of the tokens whose scores are wanted, and in training the label of each,
  /// which is -1 for filler. Both are undefined if there are none.
  Tensor scored = {}, labels = {};
};

}  // namespace singa::ops
