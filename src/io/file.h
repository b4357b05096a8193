#pragma once

#include <sys/types.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>

namespace singa::io {

using Path = std::filesystem::path;

/// The system's words for the current errno.
inline std::string LastError() { return std::generic_category().message(errno); }

/// False also if that cannot be found out.
bool Exists(const Path& path);

/// A file opened for reading. Threads may share it. Every failure is an InputError that names it.
class InputFile {
 public:
  explicit InputFile(Path path);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  const Path& path() const { return path_; }
  uint64_t size() const { return size_; }
  int descriptor() const { return descriptor_; }

  /// Fills `bytes` from `offset` on.
  void ReadAt(uint64_t offset, std::span<std::byte> bytes) const;
  /// Enough of the first bytes to tell the format. Nothing for a pipe.
  std::string Start() const;
  /// Reads on to the end, also of a pipe. Refuses a file of more than `limit` bytes, or
  /// than the machine has memory, and if it can tell, before it reads any.
  std::string ReadAll(uint64_t limit = UINT64_MAX) const;

 private:
  Path path_;
  int descriptor_;
  uint64_t size_ = 0;
};

/// A text file as UTF-8 without a byte-order mark. One that is marked as UTF-16 is converted, and a
/// carriage return by itself becomes a newline.
std::string ReadText(const Path& path, uint64_t limit);
/// The same for a table or a list. What is not UTF-8 is taken for Windows-1252, in which Excel
/// saves.
std::string ReadUsersText(const Path& path);

inline std::string StartOf(const Path& path) { return InputFile(path).Start(); }

}  // namespace singa::io
