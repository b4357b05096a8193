#include "io/text_file.h"

#include <iconv.h>

#include <algorithm>
#include <array>
#include <memory>

#include "core/check.h"
#include "io/memory_budget.h"

namespace singa::io {
namespace {

/// `advice` ends the message about a file that does not decode.
std::string Decode(const InputFile& file, uint64_t limit, const std::string& encoding,
                   std::string_view advice) {
  iconv_t opened = iconv_open("UTF-8", encoding.c_str());
  RequireField(reinterpret_cast<intptr_t>(opened) != -1, "store_conf.encoding",
               "there is no encoding \"{}\"; `iconv --list` prints their names", encoding);
  const std::unique_ptr<void, int (*)(iconv_t)> converter(opened, iconv_close);
  std::string raw = file.ReadAll(limit);
  std::string text;
  Reserve(file.path().native(), text, raw.size());
  char* in = raw.data();
  size_t left = raw.size();
  std::array<char, 1 << 16> chunk{};
  for (bool more = true; more;) {
    char* out = chunk.data();
    size_t room = chunk.size();
    more = iconv(converter.get(), &in, &left, &out, &room) == SIZE_MAX && errno == E2BIG;
    text.append(chunk.data(), out);
  }
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  for (size_t at = text.find('\r'); at != std::string::npos; at = text.find('\r', at + 1)) {
    if (text[at + 1] != '\n') text[at] = '\n';
  }
  const size_t zero = text.find('\0');
  if (left == 0 && zero == std::string::npos) return text;
  Fail("{}:{}: this is not {} text{}; {}", file.path().string(),
       std::ranges::count(std::string_view(text).substr(0, zero), '\n') + 1, encoding,
       zero == std::string::npos ? "" : ", as it has a zero byte", advice);
}

}  // namespace

std::string ReadText(const Path& path, uint64_t limit) {
  return Decode(InputFile(path), limit, "UTF-8", "save it as UTF-8");
}

std::string ReadEncodedText(const InputFile& file, const std::string& encoding) {
  return Decode(file, UINT64_MAX, encoding.empty() ? "UTF-8" : encoding,
                "name the file's encoding with --encoding or store_conf.encoding, such as "
                "windows-1252 or UTF-16");
}

}  // namespace singa::io
