#include "io/lazy_bytes.h"

#include <sys/stat.h>

#include <algorithm>
#include <cstring>
#include <mutex>
#include <tuple>

#include "core/check.h"
#include "io/mapped_file.h"

namespace singa::io {
namespace {

/// What changes when a file is written to.
auto VersionOf(const InputFile& file) {
  struct stat status{};
  fstat(file.descriptor(), &status);
  return std::tuple(status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
}

class FileSource {
 public:
  explicit FileSource(std::shared_ptr<const InputFile> file)
      : file_(std::move(file)), version_(VersionOf(*file_)) {}

  uint64_t size() const { return file_->size(); }

  void Read(uint64_t offset, std::span<std::byte> part) const {
    file_->ReadAt(offset, part);
    RequireUnchanged();
  }

  std::shared_ptr<std::byte> Map(bool create) {
    const std::scoped_lock lock(mutex_);
    std::shared_ptr<MappedFile> mapped = mapped_.lock();
    if (!mapped && create) mapped_ = mapped = MappedFile::Map(*file_);
    RequireUnchanged();
    return mapped ? std::shared_ptr<std::byte>(mapped, mapped->bytes().data()) : nullptr;
  }

 private:
  void RequireUnchanged() const {
    Require(VersionOf(*file_) == version_, "{}: the file has changed while it was being read",
            file_->path().string());
  }

  const std::shared_ptr<const InputFile> file_;
  const std::invoke_result_t<decltype(VersionOf), const InputFile&> version_;
  std::mutex mutex_;  // Guards what follows.
  std::weak_ptr<MappedFile> mapped_;
};

}  // namespace

LazyBytes::LazyBytes(std::string bytes)
    : size_(bytes.size()),
      reader_([all = std::make_shared<const std::string>(std::move(bytes))](
                  uint64_t offset, std::span<std::byte> part) {
        std::memcpy(part.data(), all->data() + offset, part.size());
      }) {}

LazyBytes LazyBytes::Of(std::shared_ptr<const InputFile> file) {
  const auto source = std::make_shared<FileSource>(std::move(file));
  LazyBytes bytes(source->size(), std::bind_front(&FileSource::Read, source));
  bytes.mapper_ = std::bind_front(&FileSource::Map, source);
  return bytes;
}

LazyBytes LazyBytes::Slice(uint64_t offset, uint64_t size) const {
  LazyBytes slice(
      size, [whole = LazyBytes(size_, reader_), offset](
                uint64_t within, std::span<std::byte> part) { whole.Read(offset + within, part); });
  if (!mapper_) return slice;
  slice.mapper_ = [mapper = mapper_, offset](bool create) {
    const std::shared_ptr<std::byte> whole = mapper(create);
    return whole ? std::shared_ptr<std::byte>(whole, whole.get() + offset) : nullptr;
  };
  return slice;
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
