#pragma once

#include <array>
#include <functional>
#include <optional>
#include <unordered_map>
#include <vector>

#include "data/text/tokenizer/component.h"
#include "data/text/tokenizer/normalizer.h"
#include "data/text/tokenizer/regex.h"
#include "data/text/tokenizer/token_table.h"

namespace singa::data::tokenization {

struct AddedToken {
  std::string content;
  int32_t id;
  bool special;
  bool normalized;      ///< It is looked for after normalizing, and is normalized itself.
  bool single_word;     ///< It does not count inside a word.
  bool lstrip, rstrip;  ///< It swallows the white space before it, or after it.
};

/// Finds some added tokens in a text: the leftmost first, and of those the longest.
class AddedTokenMatcher {
 public:
  void Add(std::string_view spelling, const AddedToken& token);
  /// Appends the ids of the tokens in `piece`, and calls `between` for the text around them, all in
  /// their order.
  void Cut(Piece piece, std::vector<int32_t>& ids, const std::function<void(Piece)>& between) const;

 private:
  struct Node {
    std::vector<std::pair<char, int32_t>> children;
    std::optional<AddedToken> token;
  };

  /// The longest token that `text` starts with, and its length. Null if there is none.
  std::pair<const AddedToken*, size_t> Longest(std::string_view text) const;
  bool IsInsideWord(std::string_view text, size_t begin, size_t end) const;

  std::vector<Node> trie_{1};
  std::array<bool, 256> first_bytes_{};
  std::optional<Pattern> word_character_;  // Only if a token needs it.
};

/// The "added_tokens" of a tokenizer.json, which are cut out of a text whole.
class AddedTokens {
 public:
  AddedTokens(const Component& added_tokens, const TokenTable& vocabulary,
              const Normalizer& normalizer);

  /// The largest id plus one.
  int64_t size() const { return size_; }
  /// Null if there is none.
  const AddedToken* WithId(int32_t id) const;
  const AddedToken* WithContent(std::string_view content) const;

  const AddedTokenMatcher& before_normalizing() const { return before_normalizing_; }
  const AddedTokenMatcher& after_normalizing() const { return after_normalizing_; }

 private:
  std::unordered_map<int32_t, AddedToken> by_id_;
  std::unordered_map<std::string, int32_t> ids_;
  int64_t size_ = 0;
  AddedTokenMatcher before_normalizing_, after_normalizing_;
};

}  // namespace singa::data::tokenization
