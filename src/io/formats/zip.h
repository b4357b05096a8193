#pragma once

#include <memory>
#include <string>
#include <vector>

#include "io/byte_range.h"

namespace singa::io {

/// A zip archive, also with the 64-bit extensions, whose members are stored or deflated. Every
/// failure is an InputError that names it.
class ZipFile {
 public:
  struct Member {
    std::string name;
    uint16_t flags = 0, method = 0;
    uint32_t crc = 0;
    uint64_t packed_size = 0, size = 0, header_offset = 0;
  };

  explicit ZipFile(std::shared_ptr<const InputFile> file);

  const std::vector<Member>& members() const { return members_; }
  /// Checks the member against its CRC. One that is stored stays in the file.
  ByteRange Open(const Member& member) const;
  /// Its first bytes, unchecked.
  std::string Peek(const Member& member, uint64_t most) const;

 private:
  void ReadDirectory();
  ByteRange Packed(const Member& member) const;
  void RequireSound(bool sound, std::string_view what) const;

  std::shared_ptr<const InputFile> file_;
  ByteRange whole_;
  std::vector<Member> members_;
};

/// Whether the file starts as a zip archive does.
bool IsZip(const InputFile& file);

}  // namespace singa::io
