#include "io/formats/zip.h"

#include <zlib.h>

#include <algorithm>
#include <array>

#include "core/check.h"
#include "io/memory_budget.h"

namespace singa::io {
namespace {

constexpr std::string_view kMemberMark = "PK\x03\x04";
constexpr std::string_view kEntryMark = "PK\x01\x02";
constexpr std::string_view kEndMark = "PK\x05\x06";
constexpr std::string_view kEnd64Mark = "PK\x06\x06";
constexpr std::string_view kLocatorMark = "PK\x06\x07";
constexpr size_t kMemberBytes = 30;
constexpr size_t kEntryBytes = 46;
constexpr size_t kEndBytes = 22;
constexpr size_t kEnd64Bytes = 56;
constexpr size_t kLocatorBytes = 20;
constexpr uint16_t kStored = 0;
constexpr uint16_t kDeflated = 8;
constexpr uint64_t kChunk = uint64_t{1} << 20;

/// Little-endian. What lies past the end counts as zeros.
template <typename Number>
Number At(std::string_view bytes, size_t offset) {
  Number number = 0;
  if (offset < bytes.size()) bytes.copy(reinterpret_cast<char*>(&number), sizeof(Number), offset);
  return number;
}

/// A number that is too large for its field has all bits set there, and is in the extra field 1.
void Widen(std::string_view extra, ZipFile::Member& member) {
  size_t at = 0;
  while (at < extra.size() && At<uint16_t>(extra, at) != 1) at += 4 + At<uint16_t>(extra, at + 2);
  if (at >= extra.size()) return;
  at += 4;
  for (uint64_t* number : {&member.size, &member.packed_size, &member.header_offset}) {
    if (*number != UINT32_MAX) continue;
    *number = At<uint64_t>(extra, at);
    at += sizeof(uint64_t);
  }
}

/// The first `size` bytes, or fewer if the stream ends or is damaged before.
std::string Inflate(const ByteRange& packed, uint64_t size) {
  z_stream stream{};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, decltype(&inflateEnd)> ending(&stream, inflateEnd);
  std::string bytes(size, '\0');
  std::string chunk;
  uint64_t taken = 0;
  uint64_t made = 0;
  for (int status = Z_OK; status == Z_OK && made < size;) {
    if (stream.avail_in == 0) {
      chunk = packed.Read(taken, kChunk);
      taken += chunk.size();
      stream.next_in = reinterpret_cast<Bytef*>(chunk.data());
      stream.avail_in = static_cast<uInt>(chunk.size());
    }
    const auto room = static_cast<uInt>(std::min(size - made, kChunk));
    stream.next_out = reinterpret_cast<Bytef*>(&bytes[made]);
    stream.avail_out = room;
    status = inflate(&stream, Z_NO_FLUSH);
    made += room - stream.avail_out;
  }
  bytes.resize(made);
  return bytes;
}

uint32_t CrcOf(const ByteRange& range) {
  uLong crc = 0;
  for (uint64_t at = 0; at < range.size(); at += kChunk) {
    const std::string chunk = range.Read(at, kChunk);
    crc = crc32(crc, reinterpret_cast<const Bytef*>(chunk.data()), static_cast<uInt>(chunk.size()));
  }
  return static_cast<uint32_t>(crc);
}

}  // namespace

ZipFile::ZipFile(std::shared_ptr<const InputFile> file)
    : file_(std::move(file)), whole_(file_, 0, file_->size()) {
  ReadDirectory();
}

void ZipFile::RequireSound(bool sound, std::string_view what) const {
  Require(sound, "{}: the archive is damaged or cut off: {}", file_->path().string(), what);
}

void ZipFile::ReadDirectory() {
  // The last record may be followed by a comment.
  constexpr uint64_t kTail = kLocatorBytes + kEndBytes + UINT16_MAX;
  const std::string tail = whole_.Read(whole_.size() - std::min(whole_.size(), kTail), kTail);
  const size_t end =
      tail.size() < kEndBytes ? std::string::npos : tail.rfind(kEndMark, tail.size() - kEndBytes);
  RequireSound(end != std::string::npos, "it has no directory");
  uint64_t size = At<uint32_t>(tail, end + 12);
  uint64_t offset = At<uint32_t>(tail, end + 16);
  if (end >= kLocatorBytes && tail.substr(end - kLocatorBytes, 4) == kLocatorMark) {
    const std::string wide = whole_.Read(At<uint64_t>(tail, end - kLocatorBytes + 8), kEnd64Bytes);
    RequireSound(wide.starts_with(kEnd64Mark), "it has no 64-bit directory");
    size = At<uint64_t>(wide, 40);
    offset = At<uint64_t>(wide, 48);
  }
  const std::string directory = whole_.Read(offset, size);
  RequireSound(directory.size() == size, "its directory lies outside it");
  for (std::string_view rest = directory; !rest.empty();) {
    const size_t name_size = At<uint16_t>(rest, 28);
    const size_t extra_size = At<uint16_t>(rest, 30);
    const size_t entry_size = kEntryBytes + name_size + extra_size + At<uint16_t>(rest, 32);
    RequireSound(rest.starts_with(kEntryMark) && entry_size <= rest.size(),
                 "its directory is malformed");
    Member member{.name = std::string(rest.substr(kEntryBytes, name_size)),
                  .flags = At<uint16_t>(rest, 8),
                  .method = At<uint16_t>(rest, 10),
                  .crc = At<uint32_t>(rest, 16),
                  .packed_size = At<uint32_t>(rest, 20),
                  .size = At<uint32_t>(rest, 24),
                  .header_offset = At<uint32_t>(rest, 42)};
    Widen(rest.substr(kEntryBytes + name_size, extra_size), member);
    members_.push_back(std::move(member));
    rest.remove_prefix(entry_size);
  }
}

ByteRange ZipFile::Packed(const Member& member) const {
  Require((member.flags & 1) == 0 && (member.method == kStored || member.method == kDeflated),
          "{}: {} is encrypted, or compressed by another method than deflate",
          file_->path().string(), member.name);
  const std::string header = whole_.Read(member.header_offset, kMemberBytes);
  const uint64_t offset =
      member.header_offset + kMemberBytes + At<uint16_t>(header, 26) + At<uint16_t>(header, 28);
  constexpr uint64_t kBestRatio = 1032;  // Of deflate. It keeps a false size from taking memory.
  RequireSound(header.starts_with(kMemberMark) && offset <= whole_.size() &&
                   member.packed_size <= whole_.size() - offset &&
                   member.size / kBestRatio <= member.packed_size,
               member.name + " is not as its directory says");
  return {file_, offset, member.packed_size};
}

ByteRange ZipFile::Open(const Member& member) const {
  ByteRange range = Packed(member);
  if (member.method == kDeflated) {
    RequireMemory(file_->path().native(), member.size);
    range = ByteRange(Inflate(range, member.size));
  }
  RequireSound(range.size() == member.size && CrcOf(range) == member.crc,
               member.name + " does not match its checksum");
  return range;
}

std::string ZipFile::Peek(const Member& member, uint64_t most) const {
  const ByteRange packed = Packed(member);
  most = std::min(most, member.size);
  std::string bytes = member.method == kDeflated ? Inflate(packed, most) : packed.Read(0, most);
  RequireSound(bytes.size() == most, member.name + " cannot be unpacked");
  return bytes;
}

bool IsZip(const InputFile& file) {
  const std::string start = file.Start();
  return start.starts_with(kMemberMark) || start.starts_with(kEndMark);
}

}  // namespace singa::io
