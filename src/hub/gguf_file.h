#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "io/formats/safetensors.h"

namespace singa::hub {

/// A file in version 3 of GGUF: typed keys, a record for each tensor, and then the tensors' bytes.
class GgufFile {
 public:
  /// Whether the file can be read, and starts as one.
  static bool IsAt(const io::Path& path);

  void SetNumber(std::string_view key, int64_t value);
  void SetReal(std::string_view key, double value);
  void SetFlag(std::string_view key, bool value);
  void SetText(std::string_view key, std::string_view value);
  void SetList(std::string_view key, std::span<const std::string> values);
  void SetList(std::string_view key, std::span<const int32_t> values);
  void SetList(std::string_view key, std::span<const float> values);

  /// Its type is F32, F16 or Q8_0. It is read only when the file is written.
  void AddTensor(std::string_view name, const io::StoredTensor& tensor);
  int64_t tensor_count() const { return std::ssize(tensors_); }
  uint64_t tensor_bytes() const { return tensor_bytes_; }

  void Write(io::Output& output) const;

 private:
  void StartKey(std::string_view key, uint32_t type);
  void StartList(std::string_view key, uint32_t type, uint64_t count);

  uint64_t key_count_ = 0, tensor_bytes_ = 0;
  std::string keys_, records_;
  std::vector<io::LazyBytes> tensors_;
};

}  // namespace singa::hub
