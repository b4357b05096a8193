#include "data/text/tokenizer/tokenizer.h"

#include "core/check.h"
#include "data/text/tokenizer/added_tokens.h"
#include "data/text/tokenizer/decoder.h"
#include "data/text/tokenizer/normalizer.h"
#include "data/text/tokenizer/post_processor.h"
#include "data/text/tokenizer/pre_tokenizer.h"
#include "data/text/tokenizer/tokenizer_file.h"
#include "data/text/tokenizer/unicode.h"
#include "data/text/tokenizer/word_model.h"
#include "data/text/vocabulary.h"

namespace singa::data {
namespace tokenization {
namespace {

/// Appends the ids of words, and copies those of a word that has come before in the same text.
class WordCache {
 public:
  WordCache(const WordModel& model, std::vector<int32_t>& ids) : model_(model), ids_(ids) {}

  void Encode(std::string_view word) {
    constexpr size_t kLongestWord = 256;
    constexpr size_t kMostWords = 1 << 16;
    constexpr size_t kShortText = 512;  // In tokens. Few words come twice in one.
    const size_t begin = ids_.size();
    if (begin < kShortText || word.size() > kLongestWord) {
      model_.Encode(word, ids_);
    } else if (const int32_t known = words_.Find(word); known != kNoToken) {
      for (size_t at = places_[known].first; at < places_[known].second; ++at)
        ids_.push_back(ids_[at]);
    } else {
      model_.Encode(word, ids_);
      if (places_.size() == kMostWords) return;
      words_.Add(word, static_cast<int32_t>(places_.size()));
      places_.emplace_back(begin, ids_.size());
    }
  }

 private:
  const WordModel& model_;
  std::vector<int32_t>& ids_;
  TokenTable words_;
  std::vector<std::pair<size_t, size_t>> places_;  // Where each word's ids begin and end.
};

}  // namespace
}  // namespace tokenization

struct Tokenizer::Pipeline {
  Pipeline(std::string text, const tokenization::Component& root, tokenization::TokenizerFile& file)
      : json(std::move(text)),
        model(tokenization::ReadWordModel(root["model"], file)),
        normalizer(root["normalizer"]),
        added(root["added_tokens"], model->tokens(), normalizer),
        pre_tokenizer(tokenization::PreTokenizer::Read(root["pre_tokenizer"])),
        size(std::max(model->tokens().size(), added.size())),
        post_processor(root["post_processor"], size),
        decoder(root["decoder"]) {}

  std::string json;
  std::unique_ptr<const tokenization::WordModel> model;
  tokenization::Normalizer normalizer;
  tokenization::AddedTokens added;
  std::unique_ptr<const tokenization::PreTokenizer> pre_tokenizer;
  int64_t size;
  tokenization::PostProcessor post_processor;
  tokenization::TokenDecoder decoder;
};

Tokenizer::Tokenizer(std::string json, std::string_view source) {
  tokenization::TokenizerFile file(json, source);
  try {
    pipeline_ =
        std::make_unique<Pipeline>(std::move(json), tokenization::Component(file.root, ""), file);
  } catch (const InputError& error) {
    Fail("{}: {}", source, error.what());
  }
}

Tokenizer::Tokenizer(Tokenizer&&) noexcept = default;
Tokenizer& Tokenizer::operator=(Tokenizer&&) noexcept = default;
Tokenizer::~Tokenizer() = default;

const std::string& Tokenizer::json() const { return pipeline_->json; }
int64_t Tokenizer::size() const { return pipeline_->size; }
std::span<const int32_t> Tokenizer::prefix() const { return pipeline_->post_processor.prefix(); }
std::span<const int32_t> Tokenizer::suffix() const { return pipeline_->post_processor.suffix(); }

std::vector<int32_t> Tokenizer::Encode(std::string_view text, std::string_view source) const {
  using tokenization::Piece;
  if (const size_t valid = tokenization::ValidUtf8Length(text); valid < text.size()) {
    Fail("{}: this is not UTF-8, which the tokenizer needs; save it as that",
         PlaceInText(source, text, valid));
  }
  const Pipeline& stages = *pipeline_;
  std::vector<int32_t> ids;
  ids.reserve(text.size() / 3);
  tokenization::WordCache cache(*stages.model, ids);
  const tokenization::WordSink encode = [&](std::string_view word) { cache.Encode(word); };
  const auto split = [&](Piece piece) { stages.pre_tokenizer->Split(piece, encode); };
  std::string storage;
  stages.added.before_normalizing().Cut({text, true}, ids, [&](Piece piece) {
    try {
      stages.added.after_normalizing().Cut(stages.normalizer.Apply(piece, storage), ids, split);
    } catch (const InputError& error) {
      Fail("{}: from here on, {}", PlaceInText(source, text, piece.text.data() - text.data()),
           error.what());
    }
  });
  return ids;
}

ModelInput Tokenizer::EncodeInput(std::string_view text, std::optional<std::string_view> second,
                                  int64_t max_length, std::string_view source) const {
  const std::vector<int32_t> ids = Encode(text, source);
  const tokenization::PostProcessor& processor = pipeline_->post_processor;
  return second ? processor.Apply(ids, Encode(*second, source), max_length, source)
                : processor.Apply(ids, std::nullopt, max_length, source);
}

std::optional<int32_t> Tokenizer::Find(std::string_view token) const {
  if (const auto* added = pipeline_->added.WithContent(token)) return added->id;
  const int32_t id = pipeline_->model->tokens().Find(token);
  return id == tokenization::kNoToken ? std::nullopt : std::optional(id);
}

const std::string& Tokenizer::Spelling(int32_t id) const {
  const auto* added = pipeline_->added.WithId(id);
  return added != nullptr ? added->content : pipeline_->model->tokens().Spelling(id);
}

bool Tokenizer::IsSpecial(int32_t id) const {
  const auto* added = pipeline_->added.WithId(id);
  return added != nullptr && added->special;
}

std::string Tokenizer::Decode(int32_t id, bool first) const {
  const std::string& spelling = Spelling(id);
  if (spelling.empty()) return "";
  const bool added = IsSpecial(id) || pipeline_->model->tokens().Spelling(id).empty();
  return pipeline_->decoder.Decode({.text = spelling, .first = first, .added = added});
}

}  // namespace singa::data
