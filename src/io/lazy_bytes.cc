#include "io/lazy_bytes.h"

#include <sys/stat.h>

#include <algorithm>
#include <cstring>
#include <tuple>

#include "core/check.h"

namespace singa::io {
namespace {

/// What changes when a file is written to.
auto VersionOf(const InputFile& file) {
  struct stat status{};
  fstat(file.descriptor(), &status);
  return std::tuple(status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
}

}  // namespace

LazyBytes::LazyBytes(std::string bytes)
    : size_(bytes.size()),
      reader_([all = std::make_shared<const std::string>(std::move(bytes))](
                  uint64_t offset, std::span<std::byte> part) {
        std::memcpy(part.data(), all->data() + offset, part.size());
      }) {}

LazyBytes LazyBytes::Of(std::shared_ptr<const InputFile> file) {
  const uint64_t size = file->size();
  const auto version = VersionOf(*file);
  return {size, [file = std::move(file), version](uint64_t offset, std::span<std::byte> part) {
            file->ReadAt(offset, part);
            Require(VersionOf(*file) == version, "{}: the file has changed while it was being read",
                    file->path().string());
          }};
}

LazyBytes LazyBytes::Slice(uint64_t offset, uint64_t size) const {
  return {size, [whole = *this, offset](uint64_t within, std::span<std::byte> part) {
            whole.Read(offset + within, part);
          }};
}

void LazyBytes::Read(uint64_t offset, std::span<std::byte> bytes) const {
  Require<Error>(offset <= size_ && bytes.size() <= size_ - offset,
                 "cannot read {} bytes at offset {} of {}", bytes.size(), offset, size_);
  if (!bytes.empty()) reader_(offset, bytes);
}

void LazyBytes::ForEachChunk(const Visitor& visit) const {
  std::string chunk;
  for (uint64_t offset = 0; offset < size_; offset += kChunkBytes) {
    chunk.resize(std::min(kChunkBytes, size_ - offset));
    Read(offset, std::as_writable_bytes(std::span(chunk)));
    visit(chunk);
  }
}

std::string LazyBytes::ToString() const {
  std::string bytes(size_, '\0');
  Read(0, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

void LazyBytes::AddTo(Checksum& checksum, const Visitor& visit) const {
  checksum.AddInPieces([&](const auto& add) {
    ForEachChunk([&](std::string_view chunk) {
      add(chunk);
      if (visit) visit(chunk);
    });
  });
}

}  // namespace singa::io
