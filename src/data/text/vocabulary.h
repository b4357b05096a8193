#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace singa::data {

class Tokenizer;

/// GPT-2's vocab.json and merges.txt.
struct BytePairFiles {
  /// A file's content, and what messages call it.
  struct Text {
    std::string content, source;
  };

  Text vocab, merges;
};

/// For messages: the line of `text` that has the byte `at`, as in "book.txt:12".
std::string PlaceInText(std::string_view source, std::string_view text, size_t at);

/// Turns text into token ids, and back. It never changes, so threads may share it.
class Vocabulary {
 public:
  enum class Unit : uint8_t {
    kCharacters,
    kBytes,
    kIds,  ///< The text is the ids themselves, in decimal.
    kBytePairs,
  };

  /// Of these characters or bytes, in their order. Throws InputError if they are none, or no UTF-8.
  Vocabulary(Unit unit, std::string symbols);
  /// Of ids.
  explicit Vocabulary(int64_t size) : unit_(Unit::kIds), size_(size) {}
  explicit Vocabulary(std::shared_ptr<const Tokenizer> tokenizer);
  /// Throws InputError if a file is malformed, or the two do not agree.
  explicit Vocabulary(BytePairFiles files);
  static Vocabulary OfAllBytes();
  /// Of the characters that `text` has, in ascending order. Errors start with `source`.
  static Vocabulary OfText(std::string_view text, std::string_view source);

  Unit unit() const { return unit_; }
  int64_t size() const { return size_; }
  /// As the first constructor takes them.
  const std::string& symbols() const { return symbols_; }
  /// Null for another unit.
  const Tokenizer* tokenizer() const { return tokenizer_.get(); }
  /// Null unless it was made of them.
  const BytePairFiles* byte_pair_files() const { return files_ ? &*files_ : nullptr; }

  /// Throws InputError, with `source` and the line, for what has no id.
  std::vector<int32_t> Encode(std::string_view text, std::string_view source) const;
  /// An id comes after a space.
  std::string Decode(int64_t id) const;

 private:
  Unit unit_;
  int64_t size_ = 0;
  std::string symbols_;
  std::shared_ptr<const Tokenizer> tokenizer_;
  std::optional<BytePairFiles> files_;
  bool lacks_bytes_ = false;  // Some byte has no token in those files.
  std::vector<std::string> by_id_;
  std::unordered_map<uint32_t, int32_t>
      ids_;  // By a symbol's bytes, the first in the highest place.
};

}  // namespace singa::data
