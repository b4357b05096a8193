#pragma once

#include <optional>
#include <string>
#include <vector>

#include "data/text/tokenizer/component.h"
#include "data/text/tokenizer/tokenizer.h"
#include "data/text/tokenizer/tokenizer_file.h"

namespace singa::hub {

using data::tokenization::Component;

/// Recognises the steps of a tokenizer.json, for programs that have only some pipelines built in.
class TokenizerPipeline {
 public:
  /// Where a sentencepiece-like pipeline puts a space of its own.
  enum class SpacePrefix : uint8_t { kNowhere, kAtStart, kAfterEachAddedToken };

  TokenizerPipeline(const data::Tokenizer& tokenizer, const std::string& source);

  Component root() const { return {file_.root, ""}; }
  const data::tokenization::MergeList& merges() const { return file_.merges; }
  std::vector<Component> AddedTokens() const;
  bool IsAdded(const std::string& token) const;

  /// Returns llama.cpp's name for a byte-level pipeline, or nothing if it has none.
  std::optional<std::string> ByteLevelName() const;
  /// Whether it is that of Qwen's models, with their normalizer.
  bool IsQwens() const;
  /// Returns nothing unless all that the pipeline does is to spell spaces as sentencepiece does.
  std::optional<SpacePrefix> SentencePiecePrefix() const;

 private:
  /// The normalizer's steps, as in "Prepend(x) NFC".
  std::string Normalizers() const;

  data::tokenization::TokenizerFile file_;
};

}  // namespace singa::hub
