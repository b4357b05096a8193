#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "data/text/tokenizer/component.h"
#include "data/text/tokenizer/token_table.h"

namespace singa::data::tokenization {

struct MergeList;
struct TokenizerFile;

/// The "model" of a tokenizer.json, which turns one word into tokens. Threads may share it.
class WordModel {
 public:
  virtual ~WordModel() = default;

  virtual const TokenTable& tokens() const = 0;
  /// Appends the ids of `word`, which is valid UTF-8. They depend on nothing but the word.
  virtual void Encode(std::string_view word, std::vector<int32_t>& ids) const = 0;
};

/// The type that a model names. Older files name none, and then its fields tell.
std::string ModelTypeOf(const Component& model);
/// Takes the tables of `file`.
std::unique_ptr<const WordModel> ReadWordModel(const Component& model, TokenizerFile& file);

/// Byte-pair encoding: starts from a word's characters, and merges neighbours, best merge first.
std::unique_ptr<const WordModel> ReadBpe(const Component& model, TokenTable tokens,
                                         const MergeList& merges);
/// WordPiece: takes the longest token again and again. A word that it cannot finish is unknown.
std::unique_ptr<const WordModel> ReadWordPiece(const Component& model, TokenTable tokens);
/// Unigram: takes the tokens with the largest sum of scores. Unknown neighbours become one token.
std::unique_ptr<const WordModel> ReadUnigram(const Component& model, TokenTable tokens,
                                             std::vector<double> scores);

/// The id of each byte's fallback token, such as <0x0A>, or kNoToken.
using ByteTokens = std::array<int32_t, 0x100>;
ByteTokens ReadByteFallback(const Component& model, const TokenTable& tokens);

}  // namespace singa::data::tokenization
