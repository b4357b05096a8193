#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "io/checksum.h"
#include "io/file.h"

namespace singa::io {

/// Bytes that may be too many to copy: in memory, in a file or on a device. They are fetched each
/// time that they are read. Copies share the source, and keep it alive.
class LazyBytes {
 public:
  /// Fills the span with the bytes from that offset on.
  using Reader = std::function<void(uint64_t, std::span<std::byte>)>;
  using Visitor = std::function<void(std::string_view)>;

  /// The most that ForEachChunk holds at once. No number straddles two chunks.
  static constexpr uint64_t kChunkBytes = uint64_t{1} << 20;

  LazyBytes() = default;
  /// NOLINTNEXTLINE(google-explicit-constructor): a string is one place where they can be.
  LazyBytes(std::string bytes);
  LazyBytes(uint64_t size, Reader reader) : size_(size), reader_(std::move(reader)) {}
  /// A regular file. Reading throws InputError once someone has written to it.
  static LazyBytes Of(std::shared_ptr<const InputFile> file);

  uint64_t size() const { return size_; }
  LazyBytes Slice(uint64_t offset, uint64_t size) const;

  void Read(uint64_t offset, std::span<std::byte> bytes) const;
  /// Returns them in a MappedFile that the pointer keeps alive, or null unless they are a part of a
  /// file that can be mapped. Copies and slices share one mapping, and what is written to it.
  std::shared_ptr<std::byte> Map() const { return mapper_ ? mapper_(true) : nullptr; }
  /// Returns whether Map has given that address, and its mapping still lives.
  bool IsMappedAt(const void* address) const { return mapper_ && mapper_(false).get() == address; }
  void ForEachChunk(const Visitor& visit) const;
  std::string ToString() const;
  /// Adds them to `checksum` as one part, and shows them to `visit` in the same pass.
  void AddTo(Checksum& checksum, const Visitor& visit = {}) const;

  bool operator==(const LazyBytes& other) const { return ToString() == other.ToString(); }

 private:
  uint64_t size_ = 0;
  Reader reader_;
  std::function<std::shared_ptr<std::byte>(bool create)> mapper_;
};

}  // namespace singa::io
