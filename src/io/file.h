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

/// A file opened for reading. Threads may share it, except for ReadAll and ReadSome, which
/// move its one position. Every failure is an InputError that names it.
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
  /// Reads on, also in a pipe. Returns how many bytes it got, which is 0 only at the end.
  size_t ReadSome(std::span<char> bytes) const;
  /// Reads on to the end, also of a pipe. Refuses a file of more than `limit` bytes, or
  /// than the machine has memory, and if it can tell, before it reads any.
  std::string ReadAll(uint64_t limit = UINT64_MAX) const;

 private:
  Path path_;
  int descriptor_;
  uint64_t size_ = 0;
};

inline std::string StartOf(const Path& path) { return InputFile(path).Start(); }

}  // namespace singa::io
