#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "data/text/tokenizer/component.h"

namespace singa::data::tokenization {

/// The characters of a word, as the inside of a regular expression's class.
inline constexpr std::string_view kWordCharacters =
    R"(\p{L}\p{Nl}\p{M}\p{Nd}\p{Pc}\x{24B6}-\x{24E9}\x{1F130}-\x{1F149}\x{1F150}-\x{1F169})"
    R"(\x{1F170}-\x{1F189}\x{200C}\x{200D})";

/// A regular expression or a fixed string, to look for in text. Threads may share it.
class Pattern {
 public:
  struct Match {
    size_t begin, end;
  };

  /// tokenizer.json's expressions are written for Oniguruma, and run here by PCRE2. Throws
  /// InputError for one that is malformed, or that the two would read differently.
  static Pattern Regex(std::string_view expression);
  /// It may also be looked for in what is not UTF-8.
  static Pattern Literal(std::string text);
  /// From {"Regex": ...} or {"String": ...}.
  static Pattern Read(const Component& pattern);

  bool is_literal() const { return compiled_ == nullptr; }

  /// The first match in `text`, or the one after `last`. An expression needs valid UTF-8, and
  /// throws InputError if it backtracks far more than the length of the text explains.
  std::optional<Match> Next(std::string_view text, std::optional<Match> last = {}) const;
  /// Throws InputError if the result would be longer than `most` bytes.
  std::string ReplaceAll(std::string_view text, std::string_view content, size_t most) const;

 private:
  class Compiled;

  std::string literal_;
  std::shared_ptr<const Compiled> compiled_;
};

/// The most that replacements may make of so many bytes, so that no file can exhaust the memory.
inline size_t MostAfterReplacing(size_t bytes) { return 64 * bytes + 1024; }

}  // namespace singa::data::tokenization
