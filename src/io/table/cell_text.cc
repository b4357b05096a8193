#include "io/table/cell_text.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>
#include <span>

#include "core/text.h"

namespace singa::io {
namespace {

bool IsAmong(std::span<const std::string_view> words, std::string_view cell) {
  constexpr size_t kLongestWord = 13;
  return cell.size() <= kLongestWord && std::ranges::count(words, Lowered(std::string(cell))) > 0;
}

/// A text that is not UTF-8 stays as it is.
std::string Composed(std::string_view text, LetterCase letters) {
  const int options = UTF8PROC_STABLE | UTF8PROC_COMPOSE | UTF8PROC_COMPAT | UTF8PROC_IGNORE |
                      (letters == LetterCase::kFolded ? UTF8PROC_CASEFOLD : 0);
  utf8proc_uint8_t* mapped = nullptr;
  const utf8proc_ssize_t size =
      utf8proc_map(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text),
                   &mapped, static_cast<utf8proc_option_t>(options));
  const std::unique_ptr<void, void (*)(void*)> owner(mapped, std::free);
  return size < 0 ? std::string(text) : std::string(reinterpret_cast<const char*>(mapped), size);
}

}  // namespace

bool IsMissing(std::string_view cell) {
  constexpr std::array<std::string_view, 8> kWords = {"",     "n/a", "#n/a", "<na>",
                                                      "null", "\\n", "?",    "(null)"};
  // "Na" is sodium, and "Nan" and "Nat" are people.
  constexpr std::array<std::string_view, 6> kExactWords = {"NA", "na", "NaN", "nan", "NAN", "NaT"};
  return IsAmong(kWords, cell) || std::ranges::count(kExactWords, cell) > 0;
}

bool IsMissingNumber(std::string_view cell) {
  constexpr std::array<std::string_view, 34> kWords = {
      "-",     "--",    "---",    "–",        "—",         ".",        "..",
      "...",   "…",     "none",   "nil",      "na",        "nan",      "-nan",
      "n.a.",  "n.a",   "n/d",    "k.a.",     "missing",   "unknown",  "not available",
      "inf",   "-inf",  "+inf",   "infinity", "-infinity", "#div/0!",  "#value!",
      "#ref!", "#num!", "#name?", "#null!",   "#nv",       "undefined"};
  return IsMissing(cell) || IsAmong(kWords, cell);
}

std::string Normalized(std::string_view text, LetterCase letters) {
  std::string plain(text);
  if (std::ranges::any_of(text, [](unsigned char byte) { return byte >= 0x80; })) {
    plain = Composed(text, letters);
  } else if (letters == LetterCase::kFolded) {
    plain = Lowered(std::move(plain));
  }
  size_t size = 0;
  for (const char c : plain) {
    const bool space = c == ' ' || c == '\t' || c == '\n' || c == '\r';
    if (!space || (size > 0 && plain[size - 1] != ' ')) plain[size++] = space ? ' ' : c;
  }
  plain.resize(size > 0 && plain[size - 1] == ' ' ? size - 1 : size);
  return plain;
}

std::string HeaderKey(std::string_view name) {
  std::string key = Normalized(name);
  std::erase_if(key, [](char c) { return c == ' ' || c == '_' || c == '-' || c == '.'; });
  return key;
}

}  // namespace singa::io
