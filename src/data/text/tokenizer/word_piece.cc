#include <fmt/core.h>

#include <algorithm>

#include "data/text/tokenizer/token_trie.h"
#include "data/text/tokenizer/word_model.h"

namespace singa::data::tokenization {
namespace {

class WordPiece final : public WordModel {
 public:
  WordPiece(const Component& model, TokenTable tokens)
      : tokens_(std::move(tokens)),
        starts_(tokens_),
        continuations_(tokens_, model["continuing_subword_prefix"].Text()),
        unknown_(tokens_.Find(model["unk_token"].Text())),
        most_characters_(model["max_input_chars_per_word"].Below(INT32_MAX)) {
    if (unknown_ == kNoToken) {
      model["unk_token"].Refuse(
          fmt::format("there is no token \"{}\" in model.vocab", model["unk_token"].Text()));
    }
  }

  const TokenTable& tokens() const override { return tokens_; }

  void Encode(std::string_view word, std::vector<int32_t>& ids) const override {
    const size_t begin = ids.size();
    if (std::ranges::count_if(word, StartsCharacter) <= most_characters_ && AppendPieces(word, ids))
      return;
    ids.resize(begin);
    ids.push_back(unknown_);
  }

 private:
  /// Returns false if it comes to a rest of the word that no token starts.
  bool AppendPieces(std::string_view word, std::vector<int32_t>& ids) const {
    for (const TokenTrie* trie = &starts_; !word.empty(); trie = &continuations_) {
      std::pair<int32_t, size_t> longest{kNoToken, 0};
      trie->VisitPrefixes(word, [&](int32_t id, size_t length) { longest = {id, length}; });
      if (longest.first == kNoToken) return false;
      ids.push_back(longest.first);
      word.remove_prefix(longest.second);
    }
    return true;
  }

  TokenTable tokens_;
  TokenTrie starts_, continuations_;
  int32_t unknown_, most_characters_;
};

}  // namespace

std::unique_ptr<const WordModel> ReadWordPiece(const Component& model, TokenTable tokens) {
  return std::make_unique<WordPiece>(model, std::move(tokens));
}

}  // namespace singa::data::tokenization
