#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "data/text/chat/chat.h"

namespace singa::data {

/// A model's Jinja template, which turns a chat into the text that the model reads, as transformers
/// does. It is immutable and cheap to copy, and threads may share it. Every failure is an
/// InputError that starts with the template's source.
class ChatTemplate {
 public:
  struct Options {
    /// Spellings by name: bos_token, eos_token and so on.
    std::map<std::string, std::string> special_tokens;
    /// The day that `strftime_now` gives, as YYYY-MM-DD. Empty means the day of construction.
    std::string date = {};
  };

  /// A rendered text to train on.
  struct Piece {
    std::string text;
    /// The first byte of each answer and the byte after its last, in rising order.
    std::vector<std::pair<size_t, size_t>> answers;
  };

  /// `source` names the template in messages.
  ChatTemplate(std::string_view text, std::string_view source, Options options);

  std::string Render(const Chat& chat, bool add_generation_prompt) const;

  /// Finds the turns of AnswersOf in the text. An answer starts after the generation prompt. It
  /// runs up to and including the one of `end_tokens` that closes it, or to the end of the turn if
  /// none does.
  ///
  /// Normally one piece has every answer. Some templates rewrite earlier turns, so that the text up
  /// to an answer is no prefix of the whole. Such an answer is in a piece of its own, so that a
  /// model is always trained on the text that it sees when it generates. Each answer is in exactly
  /// one piece, and a piece ends with the turn of its last answer.
  std::vector<Piece> RenderForTraining(const Chat& chat,
                                       std::span<const std::string> end_tokens) const;

 private:
  class Impl;
  std::shared_ptr<const Impl> impl_;
};

}  // namespace singa::data
