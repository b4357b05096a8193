#include "io/formats/zip.h"

#include <zip.h>

#include <algorithm>
#include <cstdio>

#include "core/check.h"
#include "io/memory_budget.h"

namespace singa::io {
namespace {

constexpr size_t kZipChunk = size_t{1} << 16;

[[noreturn]] void RefuseArchive(const InputFile& file, std::string_view what) {
  Fail("{}: the archive is damaged or cut off: {}", file.path().string(), what);
}

}  // namespace

ZipFile::ZipFile(std::shared_ptr<const InputFile> file)
    : file_(std::move(file)), archive_(nullptr, zip_discard) {
  position_ = std::fopen(file_->path().c_str(), "rbe");
  if (position_ == nullptr) Fail("{}: cannot open: {}", file_->path().string(), LastError());
  zip_error_t error;
  zip_error_init(&error);
  const std::unique_ptr<zip_error_t, void (*)(zip_error_t*)> finish(&error, zip_error_fini);
  zip_source_t* const source = zip_source_filep_create(position_, 0, -1, &error);
  if (source != nullptr) archive_.reset(zip_open_from_source(source, ZIP_RDONLY, &error));
  if (!archive_) {
    source != nullptr ? zip_source_free(source) : static_cast<void>(std::fclose(position_));
    RefuseArchive(*file_, zip_error_strerror(&error));
  }
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive_.get(), 0); ++index) {
    zip_stat_t stat;
    if (zip_stat_index(archive_.get(), index, ZIP_FL_ENC_RAW, &stat) != 0)
      RefuseArchive(*file_, zip_strerror(archive_.get()));
    members_.push_back({stat.name, stat.index, stat.size, stat.comp_method == ZIP_CM_STORE});
  }
}

void ZipFile::Stream(const Member& member, const std::function<void(const Reader&)>& use) const {
  const std::scoped_lock lock(mutex_);
  const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> opened(
      zip_fopen_index(archive_.get(), member.index, 0), zip_fclose);
  if (!opened)
    Fail("{}: {} cannot be unpacked: {}", file_->path().string(), member.name,
         zip_strerror(archive_.get()));
  uint64_t left = member.size;
  use([&](std::span<char> bytes) {
    const zip_int64_t got = zip_fread(opened.get(), bytes.data(), bytes.size());
    if (got < 0) RefuseArchive(*file_, member.name + ": " + zip_file_strerror(opened.get()));
    if (static_cast<uint64_t>(got) > left || (got == 0 && left > 0))
      RefuseArchive(*file_, member.name + " is not as its directory says");
    left -= got;
    return static_cast<size_t>(got);
  });
}

ByteRange ZipFile::Open(const Member& member) const {
  std::string bytes;
  uint64_t offset = 0;
  Stream(member, [&](const Reader& read) {
    std::vector<char> chunk(kZipChunk);
    // libzip does not tell where a member's bytes are, but its place in the file does.
    if (member.stored) {
      const size_t got = read(std::span(chunk).first(1));
      offset = ftello(position_) - got;
    }
    while (const size_t got = read(chunk)) {
      if (member.stored) continue;
      // A false size takes no more memory than the bytes that have come.
      if (bytes.size() + got > bytes.capacity()) {
        const size_t room = std::min(member.size, 8 * (bytes.size() + got));
        RequireMemory(file_->path().native(), room);
        bytes.reserve(room);
      }
      bytes.append(chunk.data(), got);
    }
  });
  return member.stored ? ByteRange(file_, offset, member.size) : ByteRange(std::move(bytes));
}

std::string ZipFile::Peek(const Member& member, uint64_t most) const {
  std::string bytes(std::min(most, member.size), '\0');
  Stream(member, [&](const Reader& read) {
    for (size_t got = 0; got < bytes.size();) got += read(std::span(bytes).subspan(got));
  });
  return bytes;
}

bool IsZip(const InputFile& file) {
  const std::string start = file.Start();
  return start.starts_with("PK\x03\x04") || start.starts_with("PK\x05\x06");
}

}  // namespace singa::io
