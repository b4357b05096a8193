#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace singa::data {

/// What a model reads for one text or a pair of texts.
struct ModelInput {
  std::vector<int32_t> ids, types;  ///< `types` has one token type per id.
  bool truncated = false;           ///< Whether a text has lost its end.
};

/// Turns text into token ids as Hugging Face's tokenizer.json describes: it cuts out the added
/// tokens, normalizes the rest, splits that into words, and hands each word to the model.
/// It never changes, so threads may share it.
class Tokenizer {
 public:
  /// Throws InputError, starting with `source`, if `json` is malformed, or has a component or a
  /// setting that singa lacks. Its padding and truncation are ignored.
  Tokenizer(std::string json, std::string_view source);
  Tokenizer(Tokenizer&&) noexcept;
  Tokenizer& operator=(Tokenizer&&) noexcept;
  ~Tokenizer();

  const std::string& json() const;
  /// The largest id plus one.
  int64_t size() const;

  /// The ids of `text`, without prefix() and suffix(). Throws InputError, with `source` and the
  /// line, if `text` is not UTF-8.
  std::vector<int32_t> Encode(std::string_view text, std::string_view source) const;
  /// The ids of a text or a pair, with the post-processor's tokens. To make at most `max_length`
  /// of them it cuts the ends off the texts, the longer one first, as the library's longest_first
  /// does. Throws InputError as Encode does, and if `max_length` leaves no room for text.
  ModelInput EncodeInput(std::string_view text, std::optional<std::string_view> second,
                         int64_t max_length, std::string_view source) const;
  /// The ids that the post-processor puts before and after one text.
  std::span<const int32_t> prefix() const;
  std::span<const int32_t> suffix() const;

  /// The id of a token, by its spelling in the file.
  std::optional<int32_t> Find(std::string_view token) const;
  /// Empty for an id that has no token.
  const std::string& Spelling(int32_t id) const;
  bool IsSpecial(int32_t id) const;

  /// The bytes that a token adds to a text, which may be a part of a character. `first` says that
  /// it starts the text, where some decoders drop a space. Empty for an id that has no token.
  std::string Decode(int32_t id, bool first = false) const;

 private:
  struct Pipeline;
  std::unique_ptr<const Pipeline> pipeline_;
};

/// GPT-2's vocab.json and merges.txt as a tokenizer.json. The tokens that are not single bytes and
/// that no merge makes, such as <|endoftext|>, become special tokens. Throws InputError, starting
/// with a source, if a file is malformed or the two do not agree.
std::string TokenizerJsonOf(std::string_view vocab, std::string_view merges,
                            std::string_view vocab_source, std::string_view merges_source);

/// The settings that a BERT model has in its tokenizer_config.json.
struct WordPieceOptions {
  bool lowercase = true;
  std::optional<bool> strip_accents = {};  ///< By default, as `lowercase`.
  bool split_chinese = true;               ///< Whether each CJK ideograph is a word.
};

/// BERT's vocab.txt as a tokenizer.json, in which [PAD], [UNK], [CLS], [SEP] and [MASK] are special
/// tokens. Throws InputError, starting with `source`, if the file is not UTF-8, or lacks [UNK],
/// [CLS] or [SEP].
std::string TokenizerJsonOfWordPieces(std::string_view vocab_txt, const WordPieceOptions& options,
                                      std::string_view source);

}  // namespace singa::data
