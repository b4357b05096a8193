#include "io/formats/kvfile.h"

#include "core/check.h"
#include "io/folder.h"

namespace singa::io {
namespace {

Path FileOf(const Path& path) { return IsFolder(path) ? path / "shard.dat" : path; }

}  // namespace

KvFile::KvFile(const Path& path) : file_(FileOf(path)) {
  const std::string name = file_.path().string();
  uint64_t offset = 0;
  const auto take = [&](uint64_t size) {
    Require(size <= file_.size() - offset,
            "{}: row {} is cut off, or this is not a kvfile: it needs {} bytes, and {} are left",
            name, values_.size() + 1, size, file_.size() - offset);
    offset += size;
    return Extent{offset - size, size};
  };
  const auto take_field = [&] {
    uint64_t size = 0;
    file_.ReadAt(take(sizeof(size)).offset, std::as_writable_bytes(std::span(&size, 1)));
    return take(size);
  };
  while (offset < file_.size()) {
    take_field();
    const Extent value = take_field();
    if (value.size == 0) {  // The end mark.
      Require(offset == file_.size(), "{}: row {} is empty, and {} more bytes follow it", name,
              values_.size() + 1, file_.size() - offset);
      break;
    }
    values_.push_back(value);
  }
  Require(!values_.empty(), "{}: the file has no records", name);
}

void KvFile::Read(int64_t index, std::string& value) const {
  value.resize(values_[index].size);
  file_.ReadAt(values_[index].offset, std::as_writable_bytes(std::span(value)));
}

bool IsKvFile(const Path& path) {
  const InputFile file(FileOf(path));
  uint64_t key_size = 0;
  if (file.size() < sizeof(key_size)) return false;
  file.ReadAt(0, std::as_writable_bytes(std::span(&key_size, 1)));
  return key_size < file.size();
}

}  // namespace singa::io
