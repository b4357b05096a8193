#include <algorithm>
#include <span>

#include "core/check.h"
#include "data/text/tokenizer/token_trie.h"
#include "data/text/tokenizer/word_model.h"

namespace singa::data::tokenization {
namespace {

class Unigram final : public WordModel {
 public:
  Unigram(const Component& model, TokenTable tokens, std::vector<double> scores)
      : tokens_(std::move(tokens)),
        scores_(std::move(scores)),
        trie_(tokens_),
        id_of_byte_(ReadByteFallback(model, tokens_)) {
    constexpr double kUnknownPenalty = 10;
    if (scores_.empty() || std::ssize(scores_) != tokens_.size())
      model["vocab"].Refuse("it must be a list of tokens with their scores");
    if (!model["unk_id"].IsNull()) unknown_ = model["unk_id"].Below(tokens_.size());
    unknown_score_ = std::ranges::min(scores_) - kUnknownPenalty;
  }

  const TokenTable& tokens() const override { return tokens_; }

  void Encode(std::string_view word, std::vector<int32_t>& ids) const override {
    const std::vector<Path> best = BestPaths(word);
    const size_t first = ids.size();
    for (size_t end = word.size(); end > 0;) {
      size_t begin = best[end].begin;
      if (best[end].id == unknown_) {
        while (begin > 0 && best[begin].id == unknown_) begin = best[begin].begin;
        AppendUnknownBackwards(word.substr(begin, end - begin), ids);
      } else {
        ids.push_back(best[end].id);
      }
      end = begin;
    }
    std::ranges::reverse(std::span(ids).subspan(first));
  }

 private:
  /// A way to split the start of a word: the sum of its scores, and its last token.
  struct Path {
    double score = 0;
    size_t begin = 0;
    int32_t id = kNoToken;
  };

  /// Viterbi's algorithm. Returns the best path to each byte at which a character ends. Of equals
  /// it takes the one whose last token is longest.
  std::vector<Path> BestPaths(std::string_view word) const {
    std::vector<Path> best(word.size() + 1);
    for (size_t begin = 0; begin < word.size();) {
      const auto offer = [&](int32_t id, size_t length, double score) {
        const Path path{.score = best[begin].score + score, .begin = begin, .id = id};
        Path& known = best[begin + length];
        if (known.id != kNoToken && path.score <= known.score) return;
        Require(id != kNoToken, "the tokenizer has no token for \"{}\", and no unk_id",
                word.substr(begin, length));
        known = path;
      };
      const size_t character = FirstCharacter(word.substr(begin)).length;
      bool is_token = false;
      trie_.VisitPrefixes(word.substr(begin), [&](int32_t id, size_t length) {
        offer(id, length, scores_[id]);
        is_token |= length == character;
      });
      if (!is_token) offer(unknown_, character, unknown_score_);
      begin += character;
    }
    return best;
  }

  /// Appends the ids of a run of unknown characters, the last first.
  void AppendUnknownBackwards(std::string_view run, std::vector<int32_t>& ids) const {
    const auto id_of = [&](char byte) { return id_of_byte_[static_cast<uint8_t>(byte)]; };
    if (const int32_t whole = tokens_.Find(run); whole != kNoToken) {
      ids.push_back(whole);
    } else if (std::ranges::find(run, kNoToken, id_of) != run.end()) {
      ids.push_back(unknown_);
    } else {
      std::transform(run.rbegin(), run.rend(), std::back_inserter(ids), id_of);
    }
  }

  TokenTable tokens_;
  std::vector<double> scores_;
  TokenTrie trie_;
  ByteTokens id_of_byte_;
  int32_t unknown_ = kNoToken;
  double unknown_score_ = 0;
};

}  // namespace

std::unique_ptr<const WordModel> ReadUnigram(const Component& model, TokenTable tokens,
                                             std::vector<double> scores) {
  return std::make_unique<Unigram>(model, std::move(tokens), std::move(scores));
}

}  // namespace singa::data::tokenization
