#pragma once

#include <algorithm>
#include <cstring>
#include <memory>
#include <string>
#include <utility>

#include "io/file.h"

namespace singa::io {

/// Some bytes that lie in a file, or in memory. Threads may share it.
class ByteRange {
 public:
  ByteRange(std::shared_ptr<const InputFile> file, uint64_t offset, uint64_t size)
      : file_(std::move(file)), offset_(offset), size_(size) {}
  explicit ByteRange(std::string bytes) : size_(bytes.size()), held_(std::move(bytes)) {}
  /// It only points to the bytes, which must outlive it.
  explicit ByteRange(std::span<const std::byte> bytes) : size_(bytes.size()), lent_(bytes.data()) {}

  uint64_t size() const { return size_; }
  bool in_memory() const { return file_ == nullptr; }

  /// Fills `bytes` from `offset` on. They must be within the range.
  void ReadAt(uint64_t offset, std::span<std::byte> bytes) const {
    if (in_memory()) {
      const auto* const start = lent_ ? lent_ : reinterpret_cast<const std::byte*>(held_.data());
      std::memcpy(bytes.data(), start + offset, bytes.size());
    } else {
      file_->ReadAt(offset_ + offset, bytes);
    }
  }

  /// Up to `most` bytes from `offset` on.
  std::string Read(uint64_t offset, uint64_t most) const {
    std::string bytes(offset < size_ ? std::min(most, size_ - offset) : 0, '\0');
    if (!bytes.empty()) ReadAt(offset, std::as_writable_bytes(std::span(bytes)));
    return bytes;
  }

 private:
  std::shared_ptr<const InputFile> file_;
  uint64_t offset_ = 0;
  uint64_t size_;
  std::string held_;
  const std::byte* lent_ = nullptr;
};

}  // namespace singa::io
