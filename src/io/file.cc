#include "io/file.h"

#include <fcntl.h>
#include <iconv.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>

#include "core/check.h"
#include "core/text.h"

namespace singa::io {
namespace {

std::string FromUtf16(const Path& path, std::string raw) {
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  std::string text(2 * raw.size(), '\0');
  char* in = raw.data();
  char* out = text.data();
  size_t in_left = raw.size();
  size_t out_left = text.size();
  if (reinterpret_cast<intptr_t>(converter) != -1) {
    iconv(converter, &in, &in_left, &out, &out_left);
    iconv_close(converter);
  }
  Require(in_left == 0, "{}: cannot read this UTF-16 text; save it as UTF-8", path.string());
  text.resize(text.size() - out_left);
  return text;
}

}  // namespace

std::string LastError() { return std::generic_category().message(errno); }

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

std::string InputFile::ReadAll(uint64_t limit) const {
  std::string content;
  content.reserve(std::min(size_, limit));
  std::array<char, 1 << 16> chunk{};
  while (const ssize_t got = read(descriptor_, chunk.data(), chunk.size())) {
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) Fail("{}: cannot read: {}", path_.string(), LastError());
    content.append(chunk.data(), got);
    if (content.size() > limit) {
      Fail("{}: the file is over {}, which is too large for its purpose; is it the right one?",
           path_.string(), FormatBytes(limit));
    }
  }
  return content;
}

std::string ReadText(const Path& path, uint64_t limit) {
  std::string text = InputFile(path).ReadAll(limit);
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    text = FromUtf16(path, std::move(text));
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

}  // namespace singa::io
