#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace singa::data::jinja {

struct Token {
  enum class Type : uint8_t {
    kText,
    kOpenOutput,  ///< {{
    kOpenBlock,   ///< {%
    kClose,       ///< }} or %}
    kName,
    kString,
    kNumber,
    kSymbol,
    kEnd,
  };

  Type type;
  std::string text;  ///< A string's escapes are resolved.
  int line;
};

/// Cuts a template into tokens, the last of which is a kEnd. Comments are dropped, and white space
/// is removed as with Jinja's `trim_blocks` and `lstrip_blocks`. Throws InputError, starting with
/// `source` and the line.
std::vector<Token> Tokenize(std::string_view text, std::string_view source);

}  // namespace singa::data::jinja
