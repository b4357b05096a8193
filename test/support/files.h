#pragma once

// Making and reading a test's files, without the code under test.

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace singa::test {

namespace fs = std::filesystem;
using Strings = std::vector<std::string>;

/// An empty folder that is the working directory for as long as this lives.
class ScratchFolder {
 public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

 private:
  fs::path previous_ = fs::current_path();
  fs::path path_;
};

std::string ReadFile(const fs::path& path);
/// Creates the folders that are missing.
void WriteFile(const fs::path& path, const std::string& bytes);
/// Changes one bit in the middle of a file.
void Damage(const fs::path& path);

/// The sorted names in a folder.
Strings NamesIn(const fs::path& folder);
/// A hash of every file below a folder, by relative path. Folders have 0.
std::map<std::string, size_t> Fingerprint(const fs::path& folder);
/// The same without the events and the logs, which have times in them.
std::map<std::string, size_t> RepeatableFingerprint(const fs::path& run);

Strings Split(const std::string& text, char separator = '\n');
/// Changes the first `from`, which must be there.
std::string Replaced(std::string text, const std::string& from, const std::string& to);

template <typename T>
std::string BigEndian(const std::vector<T>& values) {
  std::string bytes(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T));
  for (auto at = bytes.begin(); at != bytes.end(); at += sizeof(T))
    std::reverse(at, at + sizeof(T));
  return bytes;
}

inline constexpr char kIdxByte = 0x08;
inline constexpr char kIdxInt = 0x0C;
inline constexpr char kIdxFloat = 0x0D;

std::string Idx(char type, const std::vector<uint32_t>& shape, const std::string& values);
std::string Gzipped(const std::string& bytes);

/// The bytes after their length, as a little-endian uint64.
std::string WithLength(const std::string& bytes);
std::string Kv(const Strings& values);
std::string PixelRecord(const std::string& pixels, int label, const std::vector<int>& shape = {});
/// A record without a label.
std::string DataRecord(const std::vector<float>& values);

}  // namespace singa::test
