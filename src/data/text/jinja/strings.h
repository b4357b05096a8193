#pragma once

// Python's view of UTF-8 text, in which a character is a code point.

#include <charconv>
#include <cstddef>
#include <cstdint>
#include <memory_resource>
#include <optional>
#include <string>
#include <string_view>

namespace singa::data::jinja {

/// Removes the first or last character of a text that is not empty, and returns it.
std::string_view TakeCharacter(std::string_view& text);
std::string_view TakeLastCharacter(std::string_view& text);
size_t CountCharacters(std::string_view text);

/// Bytes that are not UTF-8 give U+FFFD.
int32_t CodePointOf(std::string_view character);
std::string Utf8Of(int32_t code_point);

bool IsSpace(std::string_view character);
bool IsPrintable(int32_t code_point);
std::string_view StripLeft(std::string_view text);
std::string_view StripRight(std::string_view text);

/// As string_view::find, but in linear time for any input.
size_t FindText(std::string_view text, std::string_view part, size_t from = 0);

/// Returns nothing unless all of the text is such a number. `format` is as for std::from_chars.
template <typename Number, typename... Format>
std::optional<Number> NumberSpelled(std::string_view text, Format... format) {
  Number number{};
  const auto [end, error] =
      std::from_chars(text.data(), text.data() + text.size(), number, format...);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

enum class LetterCase : uint8_t {
  kLower,
  kUpper,
  kCapitalized,
  kTitleMethod,  ///< A word starts after anything but a letter.
  kTitleFilter,  ///< A word starts after a space, a hyphen or an opening bracket.
};

void AppendInCase(std::string_view text, LetterCase letter_case, std::pmr::string& out);

}  // namespace singa::data::jinja
