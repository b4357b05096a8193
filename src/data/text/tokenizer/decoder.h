#pragma once

#include <functional>
#include <string>
#include <vector>

#include "data/text/tokenizer/component.h"

namespace singa::data::tokenization {

/// The "decoder" of a tokenizer.json, for one token at a time.
class TokenDecoder {
 public:
  struct Token {
    std::string text;
    bool first;  ///< It starts the text.
    bool added;  ///< It is spelled as it is found in a text, and not byte by byte.
  };
  using Step = std::function<void(Token&)>;

  /// Refuses steps whose result for a token would depend on the tokens around it.
  explicit TokenDecoder(const Component& decoder);

  std::string Decode(Token token) const;

 private:
  std::vector<Step> steps_;
};

}  // namespace singa::data::tokenization
