#include "io/file.h"

#include <fcntl.h>
#include <iconv.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <optional>
#include <system_error>

#include "core/check.h"
#include "core/text.h"

namespace singa::io {
namespace {

/// As UTF-8. Nothing if it is not in that encoding.
std::optional<std::string> Converted(const char* encoding, std::string raw) {
  iconv_t converter = iconv_open("UTF-8", encoding);
  std::string text(3 * raw.size(), '\0');
  char* in = raw.data();
  char* out = text.data();
  size_t in_left = raw.size();
  size_t out_left = text.size();
  if (reinterpret_cast<intptr_t>(converter) != -1) {
    iconv(converter, &in, &in_left, &out, &out_left);
    iconv_close(converter);
  }
  text.resize(text.size() - out_left);
  return in_left == 0 ? std::optional(std::move(text)) : std::nullopt;
}

}  // namespace

bool Exists(const Path& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

InputFile::InputFile(Path path)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC)) {
  if (descriptor_ < 0) Fail("{}: cannot open: {}", path_.string(), LastError());
  struct stat status{};
  if (fstat(descriptor_, &status) != 0 || S_ISDIR(status.st_mode)) {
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

std::string InputFile::ReadAll(uint64_t limit) const {
  const uint64_t memory = sysconf(_SC_PAGESIZE) * sysconf(_SC_PHYS_PAGES);
  const auto require_room = [&](uint64_t bytes) {
    if (bytes <= std::min(limit, memory)) return;
    Fail("{}: the file is over {}, which is too large for {}; is it the right one?", path_.string(),
         FormatBytes(std::min(limit, memory)),
         limit <= memory ? "its purpose" : "this machine's memory");
  };
  require_room(size_);
  std::string content;
  content.reserve(size_);
  std::array<char, 1 << 16> chunk{};
  while (const ssize_t got = read(descriptor_, chunk.data(), chunk.size())) {
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) Fail("{}: cannot read: {}", path_.string(), LastError());
    require_room(content.size() + got);
    content.append(chunk.data(), got);
  }
  return content;
}

std::string ReadText(const Path& path, uint64_t limit) {
  std::string text = InputFile(path).ReadAll(limit);
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    std::optional<std::string> converted = Converted("UTF-16", std::move(text));
    if (!converted) Fail("{}: cannot read this UTF-16 text; save it as UTF-8", path.string());
    text = std::move(*converted);
  }
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  for (size_t at = text.find('\r'); at != std::string::npos; at = text.find('\r', at + 1)) {
    if (text[at + 1] != '\n') text[at] = '\n';
  }
  if (const size_t zero = text.find('\0'); zero != std::string::npos) {
    Fail(
        "{}: this is a binary file or unmarked UTF-16, as line {} has a zero byte, and UTF-8 text "
        "is needed",
        path.string(), std::ranges::count(std::string_view(text).substr(0, zero), '\n') + 1);
  }
  return text;
}

std::string ReadUsersText(const Path& path) {
  std::string text = ReadText(path, UINT64_MAX);
  const bool ascii =
      std::ranges::all_of(text, [](char byte) { return static_cast<unsigned char>(byte) < 0x80; });
  if (ascii || Converted("UTF-8", text)) return text;
  std::optional<std::string> converted = Converted("CP1252", std::move(text));
  if (!converted)
    Fail("{}: this is neither UTF-8 nor Windows-1252; save it as UTF-8", path.string());
  return std::move(*converted);
}

}  // namespace singa::io
