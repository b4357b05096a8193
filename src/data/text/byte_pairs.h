#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace singa::data {

/// GPT-2's tokenizer. It cuts UTF-8 text into words, and within each joins neighbouring tokens by
/// a ranked list of merges, starting from the bytes. It never changes, so threads may share it.
class BytePairs {
 public:
  /// A file's content, and what messages call it.
  struct Text {
    std::string content, source;
  };

  /// From vocab.json and merges.txt. Throws InputError if one is malformed, or they do not agree.
  BytePairs(Text vocabulary, Text merges);
  BytePairs(const BytePairs&) = delete;
  BytePairs& operator=(const BytePairs&) = delete;
  ~BytePairs();

  int64_t size() const { return std::ssize(bytes_); }
  const std::string& vocabulary_text() const { return vocabulary_.content; }
  const std::string& merges_text() const { return merges_.content; }
  /// The id of "<|endoftext|>", if the vocabulary has it.
  std::optional<int32_t> end_of_text() const { return end_of_text_; }

  /// Throws InputError, with `source` and the line, for what is not UTF-8 or has no token.
  std::vector<int32_t> Encode(std::string_view text, std::string_view source) const;
  /// The token's bytes, which may be a part of a character.
  const std::string& Decode(int64_t id) const { return bytes_.at(id); }

 private:
  class Splitter;
  using Ids = std::unordered_map<std::string, int32_t>;  // By a token's spelling in the files.
  struct Merge {
    int32_t rank, result;
  };

  Ids ReadVocabulary();
  void ReadMerges(const Ids& ids);
  const Merge* FindMerge(int32_t left, int32_t right) const;
  /// Turns the ids of a word's bytes into those of its tokens.
  void Join(std::vector<int32_t>& word) const;

  Text vocabulary_, merges_;
  std::unique_ptr<const Splitter> splitter_;
  std::vector<std::string> bytes_;       // By id.
  std::array<int32_t, 256> byte_ids_{};  // -1 for a byte that is no token.
  std::unordered_map<uint64_t, Merge> by_pair_;
  std::optional<int32_t> end_of_text_;
};

}  // namespace singa::data
