#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "io/file.h"

namespace singa::io {

struct StoredTensor {
  std::string dtype;  ///< As safetensors spells it, such as "F32".
  std::vector<int64_t> shape;
  std::string bytes;  ///< Row-major and little-endian.

  static StoredTensor FromFloats(std::span<const int64_t> shape, std::span<const float> values);
  /// Throws InputError unless the type is F32, F16, BF16 or F64.
  std::vector<float> ToFloats() const;
};

/// The content of a safetensors file.
struct TensorFile {
  std::map<std::string, std::string> metadata;
  std::map<std::string, StoredTensor> tensors;
};

/// The file's bytes, with a checksum of the content added to the metadata. Equal content gives
/// equal bytes.
std::string SerializeTensors(const TensorFile& file);

/// Reads a safetensors file from any writer. One with metadata of ours must match its checksum.
/// Throws InputError, starting with `name`, if it is damaged.
TensorFile ParseTensors(std::string_view bytes, std::string_view name);

TensorFile ReadTensors(const Path& path);

}  // namespace singa::io
