#include "data/text/jinja/strings.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstring>

namespace singa::data::jinja {
namespace {

bool ContinuesCharacter(char byte) { return (byte & 0xC0) == 0x80; }

bool IsCased(int32_t code_point) {
  const utf8proc_category_t category = utf8proc_category(code_point);
  return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LT;
}

/// `before` is the character before, or empty at the start.
bool WantsCapital(LetterCase letter_case, std::string_view before) {
  if (letter_case == LetterCase::kLower) return false;
  if (letter_case == LetterCase::kUpper || before.empty()) return true;
  if (letter_case == LetterCase::kTitleMethod) return !IsCased(CodePointOf(before));
  return letter_case == LetterCase::kTitleFilter &&
         (IsSpace(before) || before.find_first_of("-({[<") == 0);
}

}  // namespace

std::string_view TakeCharacter(std::string_view& text) {
  size_t size = 1;
  while (size < text.size() && ContinuesCharacter(text[size])) ++size;
  const std::string_view character = text.substr(0, size);
  text.remove_prefix(size);
  return character;
}

std::string_view TakeLastCharacter(std::string_view& text) {
  size_t start = text.size() - 1;
  while (start > 0 && ContinuesCharacter(text[start])) --start;
  const std::string_view character = text.substr(start);
  text.remove_suffix(character.size());
  return character;
}

size_t CountCharacters(std::string_view text) {
  return text.empty() ? 0 : text.size() - std::ranges::count_if(text.substr(1), ContinuesCharacter);
}

int32_t CodePointOf(std::string_view character) {
  int32_t code_point = 0;
  const auto* bytes = reinterpret_cast<const uint8_t*>(character.data());
  const ptrdiff_t size = std::ssize(character);
  return utf8proc_iterate(bytes, size, &code_point) == size ? code_point : 0xFFFD;
}

std::string Utf8Of(int32_t code_point) {
  std::array<uint8_t, 4> bytes{};
  return {bytes.begin(), bytes.begin() + utf8proc_encode_char(code_point, bytes.data())};
}

bool IsSpace(std::string_view character) {
  const int32_t code = CodePointOf(character);
  if (code < 0x80) return (code >= '\t' && code <= '\r') || (code >= 0x1C && code <= ' ');
  const utf8proc_category_t category = utf8proc_category(code);
  return code == 0x85 || (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

bool IsPrintable(int32_t code_point) {
  const utf8proc_category_t category = utf8proc_category(code_point);
  return code_point == ' ' || (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS);
}

std::string_view StripLeft(std::string_view text) {
  for (std::string_view rest = text; !rest.empty() && IsSpace(TakeCharacter(rest));) text = rest;
  return text;
}

std::string_view StripRight(std::string_view text) {
  for (std::string_view rest = text; !rest.empty() && IsSpace(TakeLastCharacter(rest));)
    text = rest;
  return text;
}

size_t FindText(std::string_view text, std::string_view part, size_t from) {
  if (from + part.size() > text.size()) return std::string_view::npos;
  if (part.empty()) return from;
  const void* found = memmem(text.data() + from, text.size() - from, part.data(), part.size());
  return found == nullptr ? std::string_view::npos : static_cast<const char*>(found) - text.data();
}

void AppendInCase(std::string_view text, LetterCase letter_case, std::pmr::string& out) {
  for (std::string_view before; !text.empty();) {
    const std::string_view character = TakeCharacter(text);
    const int32_t code = CodePointOf(character);
    if (WantsCapital(letter_case, before)) {
      const bool upper =
          letter_case == LetterCase::kUpper || letter_case == LetterCase::kTitleFilter;
      if (character == "ß") {
        out += upper ? "SS" : "Ss";
      } else {
        out += Utf8Of(upper ? utf8proc_toupper(code) : utf8proc_totitle(code));
      }
    } else if (character == "Σ") {
      std::string_view after = text;
      const bool ends_word = !before.empty() && IsCased(CodePointOf(before)) &&
                             (after.empty() || !IsCased(CodePointOf(TakeCharacter(after))));
      out += ends_word ? "ς" : "σ";
    } else {
      out += character == "İ" ? "i\u0307" : Utf8Of(utf8proc_tolower(code));
    }
    before = character;
  }
}

}  // namespace singa::data::jinja
