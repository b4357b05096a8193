#include "data/text/vocabulary.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <map>

#include "core/check.h"
#include "data/text/tokenizer/tokenizer.h"
#include "data/text/tokenizer/unicode.h"
#include "io/memory_budget.h"

namespace singa::data {
namespace {

/// The bytes of the UTF-8 character at the start of `text`, or 0 if there is none.
size_t CharacterLength(std::string_view text) {
  const auto byte = [&](size_t i) { return static_cast<uint8_t>(text[i]); };
  if (byte(0) < 0x80) return 1;
  const auto length = static_cast<size_t>(std::countl_one(byte(0)));
  if (byte(0) < 0xC2 || byte(0) > 0xF4 || length > text.size()) return 0;
  for (size_t i = 1; i < length; ++i) {
    if (std::countl_one(byte(i)) != 1) return 0;
  }
  return length;
}

/// Calls `visit(symbol, its key, its offset)` for each character or byte.
template <typename Visit>
void ForEachSymbol(Vocabulary::Unit unit, std::string_view text, std::string_view source,
                   const Visit& visit) {
  for (size_t at = 0; at < text.size();) {
    const size_t length = unit == Vocabulary::Unit::kBytes ? 1 : CharacterLength(text.substr(at));
    if (length == 0) {
      Fail("{}: this is not UTF-8; save it as that, or train with text_conf {{ unit: kBytes }}",
           PlaceInText(source, text, at));
    }
    const std::string_view symbol = text.substr(at, length);
    uint32_t key = 0;
    for (const char byte : symbol) key = key << 8 | static_cast<uint8_t>(byte);
    visit(symbol, key, at);
    at += length;
  }
}

std::vector<int32_t> ParseIds(std::string_view text, std::string_view source, int64_t size) {
  constexpr std::string_view kGaps = " \t\r\n,";
  std::vector<int32_t> ids;
  for (size_t at = 0; (at = text.find_first_not_of(kGaps, at)) != std::string_view::npos;) {
    const std::string_view word = text.substr(at, text.find_first_of(kGaps, at) - at);
    int32_t id = -1;
    const char* const end = std::from_chars(word.data(), word.data() + word.size(), id).ptr;
    if (end != word.data() + word.size() || id < 0 || id >= size) {
      Fail("{}: \"{:.20}\" is not a token id from 0 to {}", PlaceInText(source, text, at), word,
           size - 1);
    }
    ids.push_back(id);
    at += word.size();
  }
  return ids;
}

/// A tokenizer leaves out a byte that has no token. With GPT-2's pair of files that is an error.
void RequireEveryByte(const Tokenizer& tokenizer, std::string_view vocab_source,
                      std::span<const int32_t> ids, std::string_view text,
                      std::string_view source) {
  std::string decoded;
  for (const int32_t id : ids) decoded += tokenizer.Decode(id);
  const size_t at = std::ranges::mismatch(text, decoded).in1 - text.begin();
  if (at < text.size()) {
    Fail("{}: the byte {} has no token in {}", PlaceInText(source, text, at),
         static_cast<uint8_t>(text[at]), vocab_source);
  }
}

}  // namespace

std::string PlaceInText(std::string_view source, std::string_view text, size_t at) {
  return fmt::format("{}:{}", source, std::ranges::count(text.substr(0, at), '\n') + 1);
}

Vocabulary::Vocabulary(Unit unit, std::string symbols) : unit_(unit), symbols_(std::move(symbols)) {
  Require(!symbols_.empty(), "the vocabulary is empty");
  ForEachSymbol(unit_, symbols_, "the vocabulary",
                [&](std::string_view symbol, uint32_t key, size_t) {
                  ids_.try_emplace(key, static_cast<int32_t>(size_++));
                  by_id_.emplace_back(symbol);
                });
}

Vocabulary::Vocabulary(std::shared_ptr<const Tokenizer> tokenizer)
    : unit_(Unit::kBytePairs), size_(tokenizer->size()), tokenizer_(std::move(tokenizer)) {}

Vocabulary::Vocabulary(BytePairFiles files)
    : Vocabulary(std::make_shared<const Tokenizer>(
          TokenizerJsonOf(files.vocab.content, files.merges.content, files.vocab.source,
                          files.merges.source),
          files.vocab.source)) {
  files_ = std::move(files);
  for (int byte = 0; byte <= UINT8_MAX; ++byte) {
    std::string spelling;
    tokenization::AppendByteSpellings(std::string(1, static_cast<char>(byte)), spelling);
    if (!tokenizer_->Find(spelling)) lacks_bytes_ = true;
  }
}

Vocabulary Vocabulary::OfAllBytes() {
  std::string symbols;
  for (int byte = 0; byte <= UINT8_MAX; ++byte) symbols += static_cast<char>(byte);
  return {Unit::kBytes, symbols};
}

Vocabulary Vocabulary::OfText(std::string_view text, std::string_view source) {
  std::map<uint32_t, std::string_view> found;
  ForEachSymbol(
      Unit::kCharacters, text, source,
      [&](std::string_view symbol, uint32_t key, size_t) { found.try_emplace(key, symbol); });
  std::string symbols;
  for (const auto& entry : found) symbols += entry.second;
  return {Unit::kCharacters, symbols};
}

std::vector<int32_t> Vocabulary::Encode(std::string_view text, std::string_view source) const {
  io::RequireMemory(source, text.size() * sizeof(int32_t));
  if (unit_ == Unit::kIds) return ParseIds(text, source, size_);
  if (tokenizer_) {
    std::vector<int32_t> ids = tokenizer_->Encode(text, source);
    if (files_ && lacks_bytes_)
      RequireEveryByte(*tokenizer_, files_->vocab.source, ids, text, source);
    return ids;
  }
  std::vector<int32_t> ids;
  ids.reserve(text.size());
  ForEachSymbol(unit_, text, source, [&](std::string_view symbol, uint32_t key, size_t at) {
    const auto found = ids_.find(key);
    if (found == ids_.end()) {
      const bool printable = symbol.size() > 1 || (key >= ' ' && key <= '~');
      Fail("{}: {} is not in the vocabulary, which has {} {}", PlaceInText(source, text, at),
           printable ? fmt::format("\"{}\"", symbol) : fmt::format("the byte {}", key), size_,
           unit_ == Unit::kBytes ? "bytes" : "characters");
    }
    ids.push_back(found->second);
  });
  return ids;
}

std::string Vocabulary::Decode(int64_t id) const {
  if (tokenizer_) return tokenizer_->Decode(static_cast<int32_t>(id));
  return unit_ == Unit::kIds ? fmt::format(" {}", id) : by_id_.at(id);
}

}  // namespace singa::data
