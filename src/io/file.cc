#include "io/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>

#include "core/check.h"
#include "core/system/resource_limits.h"
#include "core/text.h"
#include "io/memory/memory_data.h"
#include "io/memory_budget.h"

namespace singa::io {

bool Exists(const Path& path) {
  std::error_code ignored;
  return FindInMemory(path) != nullptr || std::filesystem::exists(path, ignored);
}

InputFile::InputFile(Path path)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC)) {
  if (descriptor_ < 0) {
    const std::string reason = LastError();
    if (const std::shared_ptr<const MemoryData> data = FindInMemory(path_))
      Fail("{}: this input cannot read {} from memory", data->source(),
           data->has_rows() ? "rows" : "arrays");
    Fail("{}: cannot open: {}", path_.string(), reason);
  }
  struct stat status{};
  if (fstat(descriptor_, &status) != 0) {
    const std::string reason = LastError();
    close(descriptor_);
    Fail("{}: cannot open: {}", path_.string(), reason);
  }
  if (S_ISDIR(status.st_mode)) {
    close(descriptor_);
    Fail("{}: this is a folder, and a file is needed", path_.string());
  }
  size_ = status.st_size;
}

InputFile::~InputFile() { close(descriptor_); }

void InputFile::ReadAt(uint64_t offset, std::span<std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t got = pread(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) Fail("{}: cannot read: {}", path_.string(), LastError());
    if (got == 0) Fail("{}: the file is cut off at byte {}", path_.string(), offset);
    offset += got;
    bytes = bytes.subspan(got);
  }
}

std::string InputFile::Start() const {
  constexpr uint64_t kEnough = 16;
  std::string start(std::min(size_, kEnough), '\0');
  ReadAt(0, std::as_writable_bytes(std::span(start)));
  return start;
}

size_t InputFile::ReadSome(std::span<char> bytes) const {
  while (true) {
    const ssize_t got = read(descriptor_, bytes.data(), bytes.size());
    if (got >= 0) return got;
    if (errno != EINTR) Fail("{}: cannot read: {}", path_.string(), LastError());
  }
}

std::string InputFile::ReadAll(uint64_t limit) const {
  const uint64_t memory = PhysicalMemoryBytes();
  std::string content;
  const auto make_room = [&](uint64_t bytes) {
    if (bytes > std::min(limit, memory)) {
      Fail("{}: the file is over {}, which is too large for {}; is it the right one?",
           path_.string(), FormatBytes(std::min(limit, memory)),
           limit <= memory ? "its purpose" : "this machine's memory");
    }
    Reserve(path_.native(), content, bytes);
  };
  make_room(size_);
  std::array<char, 1 << 16> chunk{};
  while (const size_t got = ReadSome(chunk)) {
    make_room(content.size() + got);
    content.append(chunk.data(), got);
  }
  return content;
}

}  // namespace singa::io
