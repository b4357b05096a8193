#pragma once

// The IDX format of MNIST: two zero bytes, a type, a rank, then the sizes and the values, all
// big-endian.

#include <cstddef>
#include <vector>

#include "io/file.h"
#include "singa/core/tensor.h"

namespace singa::io {

struct IdxArray {
  Shape shape;
  DType dtype;  ///< kUInt8 for unsigned bytes. Every other type becomes kFloat32.
  std::vector<std::byte> bytes;
};

/// Reads a whole file, gzipped or not. Throws InputError if it is not IDX, is cut off, goes on past
/// its last row, or holds a number that is not finite.
IdxArray ReadIdx(const Path& path);

/// Whether the file starts as an IDX file does.
bool IsIdx(const Path& path);

}  // namespace singa::io
