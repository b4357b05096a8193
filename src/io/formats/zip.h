#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "io/byte_range.h"

struct zip;

namespace singa::io {

/// A zip archive. Threads may share it. Every failure is an InputError that names it.
class ZipFile {
 public:
  struct Member {
    std::string name;
    uint64_t index = 0, size = 0;
    bool stored = false;  ///< Whether it is not compressed.
  };
  /// Fills a buffer with a member's next bytes, and returns how many, which is 0 only at the end.
  using Reader = std::function<size_t(std::span<char>)>;

  explicit ZipFile(std::shared_ptr<const InputFile> file);

  const std::vector<Member>& members() const { return members_; }
  /// Checks the member against its CRC. One that is stored stays in the file.
  ByteRange Open(const Member& member) const;
  /// Its first bytes, unchecked.
  std::string Peek(const Member& member, uint64_t most) const;
  /// Lets `use` read the member, which is checked at its end. It must not use the archive.
  void Stream(const Member& member, const std::function<void(const Reader&)>& use) const;

 private:
  std::shared_ptr<const InputFile> file_;
  std::vector<Member> members_;
  mutable std::mutex mutex_;  // Guards what follows.
  std::unique_ptr<zip, void (*)(zip*)> archive_;
  FILE* position_ = nullptr;  // The archive reads through it, and owns it.
};

/// Whether the file starts as a zip archive does.
bool IsZip(const InputFile& file);

}  // namespace singa::io
