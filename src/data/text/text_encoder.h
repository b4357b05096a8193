#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "data/text/chat/chat_template.h"
#include "data/text/chat/text_rows.h"
#include "data/text/tokenizer/tokenizer.h"
#include "data/text/vocabulary.h"

namespace singa {
class TextProto;
}

namespace singa::data {

/// The tokens that a model reads, and those of them that it is trained to predict.
struct LabelledTokens {
  std::vector<int32_t> ids;
  std::vector<bool> trained;
};

/// Turns chats and documents into tokens, for training and for generating alike. It never changes,
/// so threads may share it. Every failure is an InputError.
class TextEncoder {
 public:
  enum class Date : uint8_t { kOfTheJob, kToday };

  /// `vocabulary` must have a tokenizer. `date` is what the template takes for today.
  TextEncoder(std::shared_ptr<const Vocabulary> vocabulary, const TextProto& conf,
              Date date = Date::kOfTheJob);

  const Tokenizer& tokenizer() const { return *vocabulary_->tokenizer(); }
  /// The ids that end an answer. The first, if there are any, also ends a document.
  std::span<const int32_t> end_ids() const { return end_ids_; }
  bool has_template() const { return template_.has_value(); }

  /// Returns one sequence, or several if the template rewrites earlier turns. Each ends with the
  /// end token of its last answer. Without a template, a prompt and its completion are just joined.
  std::vector<LabelledTokens> EncodeChat(const TextRow& row) const;
  /// Returns what an answer to the row's chat goes on from, or the start of a text for its `text`.
  std::vector<int32_t> EncodePrompt(const TextRow& row) const;
  /// Returns what follows the last token of a document.
  std::vector<int32_t> EndOfDocument() const;

 private:
  /// Throws unless the row can do without a template.
  void RequireCompletion(const TextRow& row) const;
  LabelledTokens EncodePiece(const ChatTemplate::Piece& piece, const std::string& place) const;

  std::shared_ptr<const Vocabulary> vocabulary_;
  std::optional<ChatTemplate> template_;
  std::vector<int32_t> end_ids_;
  std::vector<std::string> end_tokens_;
  bool adds_space_ = false;  // Whether the tokenizer starts each text with a space of its own.
};

}  // namespace singa::data
