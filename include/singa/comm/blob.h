#pragma once

#include <cstdint>

#include "singa/core/tensor.h"

namespace singa {

/// What both ends know a blob by. One that arrives with another label is an error.
struct BlobLabel {
  int64_t step = 0;
  int32_t micro_batch = 0;
  int32_t number = 0;  ///< Tells the blobs of one micro-batch apart.

  bool operator==(const BlobLabel&) const = default;
};

/// A row-major tensor on its way between two workers of a group.
struct Blob {
  int worker = 0;  ///< The other one.
  BlobLabel label = {};
  Tensor tensor = {};
};

}  // namespace singa
