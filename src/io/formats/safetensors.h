#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "io/durable.h"
#include "io/file.h"
#include "io/lazy_bytes.h"

namespace singa::io {

struct StoredTensor {
  std::string dtype;  ///< As safetensors spells it, such as "F32".
  std::vector<int64_t> shape;
  LazyBytes bytes;  ///< Row-major and little-endian.

  /// The number of its elements.
  int64_t size() const;

  static StoredTensor FromFloats(std::span<const int64_t> shape, std::span<const float> values);
  /// Throws InputError unless the type is F32, F16, BF16 or F64.
  std::vector<float> ToFloats() const;
  /// The same for `count` elements from `first` on.
  std::vector<float> ToFloats(int64_t first, int64_t count) const;
  /// Whether no element is infinite or NaN. Throws as ToFloats does.
  bool IsFinite() const;
};

/// The content of a safetensors file.
struct TensorFile {
  std::map<std::string, std::string> metadata;
  std::map<std::string, StoredTensor> tensors;
};

/// Returns the checksum that the file gets when it is written, for which it reads every tensor.
std::string DigestOf(const TensorFile& file);
/// Returns the checksum of a file that has been read, and so checked. Empty if it has none.
std::string StatedDigestOf(const TensorFile& file);

/// The file's bytes, with a checksum of the content added to the metadata. Equal content gives
/// equal bytes. Each tensor is read once, a chunk at a time. `file` must outlive the result.
Content StreamTensors(const TensorFile& file);
/// The same in memory.
std::string SerializeTensors(const TensorFile& file);

/// Reads a safetensors file from any writer. One with metadata of ours must match its checksum.
/// Throws InputError, starting with `name`, if it is damaged.
TensorFile ParseTensors(std::string_view bytes, std::string_view name);

/// The same from a file. The tensors of a large one stay in it until they are read.
TensorFile ReadTensors(const Path& path);
/// Reads only the header, and so does not compare the checksum. The result has no tensors.
TensorFile ReadMetadata(const Path& path);

}  // namespace singa::io
