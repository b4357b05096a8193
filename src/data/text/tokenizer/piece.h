#pragma once

#include <string_view>

namespace singa::data::tokenization {

/// A part of a text, on its way through the stages.
struct Piece {
  /// The bytes from `begin` to `end`.
  Piece Part(size_t begin, size_t end) const {
    return {text.substr(begin, end - begin), starts_text && begin == 0};
  }

  std::string_view text;
  /// Whether its first character was the first of the whole text, which Metaspace asks.
  bool starts_text = false;
};

}  // namespace singa::data::tokenization
