#pragma once

#include <cstdint>
#include <vector>

#include "singa/core/tensor.h"

namespace singa::ops {

/// A batch of sequences without its padding. The tokens of all rows lie one after another, and a
/// tensor that would be [rows, length, ...] is [1, tokens, ...]. It changes with each batch.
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

  int64_t length = 0;  ///< That of a padded row, which no row exceeds.
  std::vector<Segment> segments;
  Tensor positions;  ///< Float [tokens]: each token's within its row.
  /// Float [rows + 1]: where each row starts, and where the last ends. Only fields have it.
  Tensor starts;
  /// Float: the numbers of the tokens whose scores are wanted, and in training the label of each.
  /// Both are undefined if there are none.
  Tensor scored, labels;
};

}  // namespace singa::ops
