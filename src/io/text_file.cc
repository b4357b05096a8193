#include "io/text_file.h"

#include <iconv.h>

#include <algorithm>
#include <optional>

#include "core/check.h"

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

std::string TextOf(const InputFile& file, uint64_t limit) {
  const Path& path = file.path();
  std::string text = file.ReadAll(limit);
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

}  // namespace

std::string ReadText(const Path& path, uint64_t limit) { return TextOf(InputFile(path), limit); }

std::string ReadUsersText(const InputFile& file) {
  std::string text = TextOf(file, UINT64_MAX);
  const bool ascii =
      std::ranges::all_of(text, [](char byte) { return static_cast<unsigned char>(byte) < 0x80; });
  if (ascii || Converted("UTF-8", text)) return text;
  std::optional<std::string> converted = Converted("CP1252", std::move(text));
  if (!converted)
    Fail("{}: this is neither UTF-8 nor Windows-1252; save it as UTF-8", file.path().string());
  return std::move(*converted);
}

}  // namespace singa::io
