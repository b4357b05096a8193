#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "data/text/tokenizer/component.h"
#include "data/text/tokenizer/token_table.h"

namespace singa::data::tokenization {

struct MergeList;

/// The "model" of a tokenizer.json, which turns one word into tokens. Threads may share it.
class WordModel {
 public:
  virtual ~WordModel() = default;

  virtual const TokenTable& tokens() const = 0;
  /// Appends the ids of `word`, which is valid UTF-8. They depend on nothing but the word.
  virtual void Encode(std::string_view word, std::vector<int32_t>& ids) const = 0;
};

/// Byte-pair encoding: starts from a word's characters, and merges neighbours, best merge first.
std::unique_ptr<const WordModel> ReadBpe(const Component& model, TokenTable tokens,
                                         const MergeList& merges);

}  // namespace singa::data::tokenization
