#include "data/text/byte_pairs.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <nlohmann/json.hpp>
#include <pcre2.h>

#include <algorithm>
#include <numeric>
#include <queue>
#include <tuple>

#include "core/check.h"
#include "data/text/vocabulary.h"

namespace singa::data {
namespace {

constexpr std::string_view kEndOfText = "<|endoftext|>";
constexpr int32_t kNone = -1;

/// The files spell a byte as the character of its number if that is visible, and the other bytes,
/// in their order, as the characters from U+0100 on.
std::array<std::string, 256> ByteSpellings() {
  std::array<std::string, 256> spellings;
  unsigned spare = 0x100;
  for (unsigned byte = 0; byte < spellings.size(); ++byte) {
    const bool visible = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    const unsigned code = visible ? byte : spare++;
    if (code >= 0x80) spellings[byte] += static_cast<char>(0xC0 | code >> 6);
    spellings[byte] += static_cast<char>(code < 0x80 ? code : 0x80 | (code & 0x3F));
  }
  return spellings;
}

/// A token with other characters than those has been added by hand, and stands for itself.
std::string BytesOf(std::string_view token,
                    const std::unordered_map<std::string_view, char>& by_spelling) {
  std::string bytes;
  for (size_t at = 0; at < token.size();) {
    const size_t length = static_cast<uint8_t>(token[at]) < 0x80 ? 1 : 2;
    const auto found = by_spelling.find(token.substr(at, length));
    if (found == by_spelling.end()) return std::string(token);
    bytes += found->second;
    at += length;
  }
  return bytes;
}

uint64_t KeyOf(int32_t left, int32_t right) {
  return uint64_t{static_cast<uint32_t>(left)} << 32 | static_cast<uint32_t>(right);
}

}  // namespace

/// Finds the words: an English clitic, a run of letters, of digits or of other signs with the space
/// before it, or white space.
class BytePairs::Splitter {
 public:
  Splitter() {
    // White space is spelled out, as PCRE2's \s has U+180E and Unicode's property does not.
    const std::string pattern = fmt::format(
        R"('(?:[stmd]|re|ve|ll)| ?\p{{L}}+| ?\p{{N}}+| ?[^{0}\p{{L}}\p{{N}}]+|[{0}]+(?![^{0}])|[{0}]+)",
        R"(\t-\r\x{85}\p{Z})");
    int error = 0;
    PCRE2_SIZE offset = 0;
    code_.reset(pcre2_compile(Units(pattern), pattern.size(), PCRE2_UTF | PCRE2_ANCHORED, &error,
                              &offset, nullptr));
    Require<Error>(code_ != nullptr, "byte pairs need a PCRE2 with Unicode; its error is {}",
                   error);
    pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);  // If that fails, it is interpreted.
  }

  /// Calls `visit(word)` for each word of `part`, which lies in `text`.
  template <typename Visit>
  void Split(std::string_view part, std::string_view text, std::string_view source,
             const Visit& visit) const {
    const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(
        pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
    if (match == nullptr) throw std::bad_alloc();
    const size_t first = part.data() - text.data();
    for (size_t at = 0; at < part.size();) {
      // PCRE2 checks all the rest of the text, so it must do so only once.
      const int result = pcre2_match(code_.get(), Units(part), part.size(), at,
                                     at == 0 ? 0 : PCRE2_NO_UTF_CHECK, match.get(), nullptr);
      if (result <= PCRE2_ERROR_UTF8_ERR1 && result >= PCRE2_ERROR_UTF8_ERR21) {
        Fail("{}: this is not UTF-8, which byte pairs need; save it as that",
             PlaceInText(source, text, first + pcre2_get_startchar(match.get())));
      }
      if (result < 0) {
        Fail("{}: this cannot be cut into words; PCRE2's error is {}",
             PlaceInText(source, text, first + at), result);
      }
      const size_t end = pcre2_get_ovector_pointer(match.get())[1];
      visit(part.substr(at, end - at));
      at = end;
    }
  }

 private:
  static PCRE2_SPTR Units(std::string_view text) {
    return reinterpret_cast<PCRE2_SPTR>(text.data());
  }

  std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)> code_{nullptr, pcre2_code_free};
};

BytePairs::BytePairs(Text vocabulary, Text merges)
    : vocabulary_(std::move(vocabulary)),
      merges_(std::move(merges)),
      splitter_(std::make_unique<Splitter>()) {
  ReadMerges(ReadVocabulary());
}

BytePairs::~BytePairs() = default;

BytePairs::Ids BytePairs::ReadVocabulary() {
  const auto& [content, source] = vocabulary_;
  constexpr const char* kWanted = "a vocab.json is one JSON object that gives each token its id";
  nlohmann::json entries;
  try {
    entries = nlohmann::json::parse(content);
  } catch (const nlohmann::json::parse_error& error) {
    Fail("{}: this is not JSON, or is cut off; {}",
         PlaceInText(source, content, std::max<size_t>(error.byte, 1) - 1), kWanted);
  } catch (const nlohmann::json::exception&) {
    Fail("{}: it has a number that is out of range; {}", source, kWanted);
  }
  Require(entries.is_object() && !entries.empty(), "{}: it has no tokens; {}", source, kWanted);

  const std::array<std::string, 256> spellings = ByteSpellings();
  std::unordered_map<std::string_view, char> by_spelling;
  for (size_t byte = 0; byte < spellings.size(); ++byte)
    by_spelling[spellings[byte]] = static_cast<char>(byte);
  Ids ids;
  bytes_.resize(entries.size());
  for (const auto& [token, value] : entries.get_ref<const nlohmann::json::object_t&>()) {
    Require(!token.empty() && value.is_number_unsigned(), "{}: \"{}\" is no token with an id; {}",
            source, token, kWanted);
    const auto id = value.get<uint64_t>();
    Require(id < bytes_.size() && bytes_[id].empty(),
            "{}: \"{}\" has the id {}, but {} tokens must have the ids from 0 to {}, one each",
            source, token, id, bytes_.size(), bytes_.size() - 1);
    bytes_[id] = BytesOf(token, by_spelling);
    ids.emplace(token, static_cast<int32_t>(id));
    if (token == kEndOfText) end_of_text_ = static_cast<int32_t>(id);
  }
  for (size_t byte = 0; byte < spellings.size(); ++byte) {
    const auto found = ids.find(spellings[byte]);
    byte_ids_[byte] = found == ids.end() ? kNone : found->second;
  }
  return ids;
}

void BytePairs::ReadMerges(const Ids& ids) {
  std::vector<bool> made(bytes_.size());
  std::string_view rest = merges_.content;
  for (int32_t number = 1; !rest.empty(); ++number) {
    std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(rest.size(), line.size() + 1));
    line = line.substr(0, line.find_last_not_of(" \t\r") + 1);
    if (line.empty() || line.starts_with("#version")) continue;
    const size_t gap = line.find(' ');
    Require(gap != std::string_view::npos && gap > 0 && gap == line.rfind(' '),
            "{}:{}: a line of merges is two tokens with a space between them", merges_.source,
            number);
    const auto id_of = [&](const std::string& token) {
      const auto found = ids.find(token);
      Require(found != ids.end(), "{}:{}: there is no token \"{}\" in {}; are they of one model?",
              merges_.source, number, token, vocabulary_.source);
      return found->second;
    };
    const std::string left(line.substr(0, gap));
    const std::string right(line.substr(gap + 1));
    const uint64_t key = KeyOf(id_of(left), id_of(right));
    const int32_t result = id_of(left + right);
    by_pair_.insert_or_assign(key, Merge{number, result});
    made[result] = true;
  }
  // A list that ends early would give other ids, and no sign of it.
  for (const auto& [token, id] : ids) {
    for (size_t cut = 1; !made[id] && id != end_of_text_ && cut < token.size(); ++cut) {
      Require(!ids.contains(token.substr(0, cut)) || !ids.contains(token.substr(cut)),
              "{}: no line makes the token \"{}\" of {}; it is cut off, or of another model",
              merges_.source, token, vocabulary_.source);
    }
  }
}

const BytePairs::Merge* BytePairs::FindMerge(int32_t left, int32_t right) const {
  const auto found = by_pair_.find(KeyOf(left, right));
  return found == by_pair_.end() ? nullptr : &found->second;
}

/// The pairs wait in a heap, by rank and then from the left, so that a long word takes n log n.
void BytePairs::Join(std::vector<int32_t>& word) const {
  const int64_t size = std::ssize(word);
  std::vector<int64_t> before(size);
  std::vector<int64_t> after(size);
  std::iota(before.begin(), before.end(), -1);
  std::iota(after.begin(), after.end(), 1);
  const auto merge_at = [&](int64_t at) {
    return at >= 0 && after[at] < size ? FindMerge(word[at], word[after[at]]) : nullptr;
  };
  using Pair = std::pair<int32_t, int64_t>;  // Its rank, and the place of its left token.
  std::priority_queue<Pair, std::vector<Pair>, std::greater<>> waiting;
  const auto offer = [&](int64_t at) {
    if (const Merge* merge = merge_at(at)) waiting.emplace(merge->rank, at);
  };
  for (int64_t at = 0; at < size; ++at) offer(at);
  while (!waiting.empty()) {
    const auto [rank, at] = waiting.top();
    waiting.pop();
    const Merge* const merge = merge_at(at);
    if (merge == nullptr || merge->rank != rank) continue;  // One of the two has been merged since.
    word[at] = merge->result;
    word[after[at]] = kNone;
    after[at] = after[after[at]];
    if (after[at] < size) before[after[at]] = at;
    offer(before[at]);
    offer(at);
  }
  std::erase(word, kNone);
}

std::vector<int32_t> BytePairs::Encode(std::string_view text, std::string_view source) const {
  constexpr size_t kMostKnown = size_t{1} << 18;
  std::vector<int32_t> ids;
  // Where the ids of a word that has come before are, and how many.
  std::unordered_map<std::string_view, std::pair<size_t, size_t>> known;
  std::vector<int32_t> tokens;
  const auto add_word = [&](std::string_view word) {
    if (const auto found = known.find(word); found != known.end()) {
      const auto [first, count] = found->second;
      for (size_t i = first; i < first + count; ++i) ids.push_back(ids[i]);
      return;
    }
    tokens.clear();
    for (const char& letter : word) {
      const auto byte = static_cast<uint8_t>(letter);
      if (byte_ids_[byte] == kNone) {
        Fail("{}: the byte {} has no token in {}", PlaceInText(source, text, &letter - text.data()),
             byte, vocabulary_.source);
      }
      tokens.push_back(byte_ids_[byte]);
    }
    Join(tokens);
    if (known.size() < kMostKnown) known.try_emplace(word, ids.size(), tokens.size());
    ids.insert(ids.end(), tokens.begin(), tokens.end());
  };
  for (std::string_view rest = text;;) {
    const size_t end = end_of_text_ ? rest.find(kEndOfText) : std::string_view::npos;
    splitter_->Split(rest.substr(0, end), text, source, add_word);
    if (!end_of_text_ || end == std::string_view::npos) return ids;
    ids.push_back(*end_of_text_);
    rest.remove_prefix(end + kEndOfText.size());
  }
}

}  // namespace singa::data
