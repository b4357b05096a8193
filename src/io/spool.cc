#include "io/spool.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>

#include "core/check.h"

namespace singa::io {

LazyBytes Spool::Keep(uint64_t size,
                      const std::function<void(const LazyBytes::Visitor&)>& produce) {
  constexpr uint64_t kMostInMemory = uint64_t{2} << 20;
  if (in_memory_ + size <= kMostInMemory) {
    in_memory_ += size;
    std::string bytes;
    bytes.reserve(size);
    produce([&](std::string_view piece) { bytes += piece; });
    return bytes;
  }
  if (!writer_) OpenFile();
  produce([&](std::string_view piece) { writer_.value().Append(piece); });
  in_file_ += size;
  return {size,
          [file = reader_, first = in_file_ - size](uint64_t offset, std::span<std::byte> part) {
            file->ReadAt(first + offset, part);
          }};
}

void Spool::OpenFile() {
  const Path folder = folder_.empty() ? std::filesystem::temp_directory_path() : folder_;
  std::string path = folder / ".spool-XXXXXX";
  const int descriptor = mkostemp(path.data(), O_CLOEXEC);
  if (descriptor < 0) Fail<Error>("{}: cannot write in it: {}", folder.string(), LastError());
  close(descriptor);
  writer_.emplace(path);
  reader_ = std::make_shared<const InputFile>(path);
  unlink(path.c_str());
}

}  // namespace singa::io
