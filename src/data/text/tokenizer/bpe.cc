#include <algorithm>
#include <array>
#include <bit>
#include <bitset>
#include <span>
#include <tuple>
#include <utility>

#include "core/check.h"
#include "data/text/tokenizer/tokenizer_file.h"
#include "data/text/tokenizer/unicode.h"
#include "data/text/tokenizer/word_model.h"

namespace singa::data::tokenization {
namespace {

constexpr uint32_t kNoRank = UINT32_MAX;

struct Merge {
  uint32_t rank = kNoRank;
  int32_t result = kNoToken;
};

/// The merge of each pair of ids, hashed by open addressing.
class MergeTable {
 public:
  explicit MergeTable(size_t count) : slots_(std::bit_ceil(count + count / 2 + 1)) {}

  void Set(int32_t left, int32_t right, Merge merge) {
    slots_[SlotOf(left, right)] = {left, right, merge};
  }
  /// Its rank is kNoRank if the two do not merge.
  Merge Find(int32_t left, int32_t right) const { return slots_[SlotOf(left, right)].merge; }

 private:
  struct Slot {
    int32_t left = kNoToken, right = kNoToken;
    Merge merge;
  };

  size_t SlotOf(int32_t left, int32_t right) const {
    const uint64_t key = static_cast<uint64_t>(left) << 24 ^ static_cast<uint64_t>(right);
    const size_t mask = slots_.size() - 1;
    for (size_t at = key * 0x9E3779B97F4A7C15 >> 32 & mask;; at = (at + 1) & mask) {
      const Slot& slot = slots_[at];
      if ((slot.left == left && slot.right == right) || slot.left == kNoToken) return at;
    }
  }

  std::vector<Slot> slots_;
};

constexpr size_t kLongestScanned = 24;

/// Merges up to kLongestScanned tokens in place, and returns how many are left. Each round scans
/// for the best merge, and of equals takes the leftmost.
size_t MergeByScanning(const MergeTable& table, std::span<int32_t> word) {
  std::array<Merge, kLongestScanned> merges;  // Of each token with the next.
  size_t pairs = word.size() - 1;
  for (size_t at = 0; at < pairs; ++at) merges[at] = table.Find(word[at], word[at + 1]);
  while (pairs > 0) {
    const std::span offered(merges.data(), pairs);
    const size_t best = std::ranges::min_element(offered, {}, &Merge::rank) - offered.begin();
    if (merges[best].rank == kNoRank) break;
    word[best] = merges[best].result;
    for (size_t at = best + 1; at < pairs; ++at) {
      word[at] = word[at + 1];
      merges[at] = merges[at + 1];
    }
    --pairs;
    if (best > 0) merges[best - 1] = table.Find(word[best - 1], word[best]);
    if (best < pairs) merges[best] = table.Find(word[best], word[best + 1]);
  }
  return pairs + 1;
}

/// The same for any number. The pairs wait in a heap, so that it takes n log n.
size_t MergeByHeap(const MergeTable& table, std::span<int32_t> word) {
  Require(word.size() <= INT32_MAX, "a word has more than {} characters", INT32_MAX);
  const auto size = static_cast<int32_t>(word.size());
  struct Link {
    int32_t before, after;
    Merge merge;  // With the token after.
  };
  std::vector<Link> links(size);
  std::vector<uint64_t> waiting;  // A merge's rank, and below that the place of its left token.
  waiting.reserve(size);
  const auto offer = [&](int32_t at) {
    Link& link = links[at];
    link.merge = link.after < size ? table.Find(word[at], word[link.after]) : Merge{};
    if (link.merge.rank == kNoRank) return;
    waiting.push_back(uint64_t{link.merge.rank} << 32 | static_cast<uint32_t>(at));
    std::ranges::push_heap(waiting, std::greater());
  };
  for (int32_t at = 0; at < size; ++at) {
    links[at] = {.before = at - 1, .after = at + 1};
    offer(at);
  }
  while (!waiting.empty()) {
    std::ranges::pop_heap(waiting, std::greater());
    const uint64_t best = waiting.back();
    waiting.pop_back();
    const auto at = static_cast<int32_t>(best & UINT32_MAX);
    Link& link = links[at];
    if (link.merge.rank != best >> 32) continue;  // One of the two has been merged since.
    word[at] = link.merge.result;
    word[link.after] = kNoToken;
    links[link.after].merge = {};
    link.after = links[link.after].after;
    if (link.after < size) links[link.after].before = at;
    if (link.before >= 0) offer(link.before);
    offer(at);
  }
  return std::ranges::remove(word, kNoToken).begin() - word.begin();
}

void RefuseMissingBpeSettings(const Component& model) {
  if (const Component dropout = model["dropout"]; !dropout.IsNull() && dropout.Real() != 0)
    dropout.Refuse("BPE dropout is not supported; set it to null");
  for (const char* affix : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!model[affix].TextOr("").empty()) model[affix].Refuse("this setting is not supported");
  }
}

class Bpe final : public WordModel {
 public:
  Bpe(const Component& model, TokenTable tokens, const MergeList& merges)
      : tokens_(std::move(tokens)),
        merges_(merges.lengths.size()),
        ignore_merges_(model["ignore_merges"].Flag(false)),
        fuse_unknown_(model["fuse_unk"].Flag(false)),
        has_unknown_(!model["unk_token"].IsNull()),
        unknown_(model["unk_token"].TextOr("")) {
    RefuseMissingBpeSettings(model);
    std::ignore = model["merges"].Items();
    ReadMerges(merges);
    for (int32_t code = 0; code < std::ssize(id_of_code_); ++code) {
      std::string character;
      AppendCharacter(code, character);
      id_of_code_[code] = tokens_.Find(character);
    }
    id_of_byte_ = ReadByteFallback(model, tokens_);
  }

  const TokenTable& tokens() const override { return tokens_; }

  void Encode(std::string_view word, std::vector<int32_t>& ids) const override {
    if (const int32_t whole = ignore_merges_ ? tokens_.Find(word) : kNoToken; whole != kNoToken) {
      ids.push_back(whole);
      return;
    }
    size_t done = ids.size();
    AppendCharacterIds(word, ids);
    // Without a pre-tokenizer a whole text is one word. It falls into short runs at the places
    // that no merge can join.
    const bool cut = ids.size() - done > kLongestScanned;
    for (size_t begin = done; begin < ids.size();) {
      size_t end = cut ? begin + 1 : ids.size();
      while (end < ids.size() &&
             joints_[JointOf(tokens_.Spelling(ids[end - 1]), tokens_.Spelling(ids[end]))])
        ++end;
      const std::span run(ids.data() + begin, end - begin);
      const size_t left =
          run.size() <= kLongestScanned ? MergeByScanning(merges_, run) : MergeByHeap(merges_, run);
      for (const int32_t id : run.first(left)) ids[done++] = id;
      begin = end;
    }
    ids.resize(done);
  }

 private:
  /// The two bytes that meet where two tokens do.
  static size_t JointOf(std::string_view left, std::string_view right) {
    return static_cast<uint8_t>(left.back()) << 8 | static_cast<uint8_t>(right.front());
  }

  void ReadMerges(const MergeList& merges) {
    std::string_view rest = merges.spellings;
    for (uint32_t rank = 0; const auto& lengths : merges.lengths) {
      const auto id_of = [&](std::string_view token) {
        const int32_t id = token.empty() ? kNoToken : tokens_.Find(token);
        Require(id != kNoToken, "model.merges[{}]: there is no token \"{}\" in model.vocab", rank,
                token);
        return id;
      };
      const std::string_view both = rest.substr(0, lengths.left + lengths.right);
      const std::string_view left = both.substr(0, lengths.left);
      const std::string_view right = both.substr(lengths.left);
      const std::array ids = {id_of(left), id_of(right), id_of(both)};
      merges_.Set(ids[0], ids[1], {rank++, ids[2]});
      joints_.set(JointOf(left, right));
      rest.remove_prefix(both.size());
    }
  }

  /// A character without a token is its bytes, or else the unknown token, or else left out.
  void AppendCharacterIds(std::string_view word, std::vector<int32_t>& ids) const {
    // As in the tokenizers library, the unknown token waits behind any bytes that follow it.
    bool unknown_waits = false;
    while (!word.empty()) {
      const auto [code, length] = FirstCharacter(word);
      const std::string_view character = word.substr(0, length);
      word.remove_prefix(length);
      const int32_t id =
          code < std::ssize(id_of_code_) ? id_of_code_[code] : tokens_.Find(character);
      if (id != kNoToken) {
        if (std::exchange(unknown_waits, false)) ids.push_back(UnknownId());
        ids.push_back(id);
      } else if (!AppendByteIds(character, ids) && has_unknown_) {
        if (std::exchange(unknown_waits, true) && !fuse_unknown_) ids.push_back(UnknownId());
      }
    }
    if (unknown_waits) ids.push_back(UnknownId());
  }

  /// Returns false, and appends nothing, unless every byte has a fallback token.
  bool AppendByteIds(std::string_view character, std::vector<int32_t>& ids) const {
    const auto id_of = [&](char byte) { return id_of_byte_[static_cast<uint8_t>(byte)]; };
    if (std::ranges::count(character, kNoToken, id_of) > 0) return false;
    for (const char byte : character) ids.push_back(id_of(byte));
    return true;
  }

  /// A byte-level file may name an unknown token that it neither has nor needs.
  int32_t UnknownId() const {
    const int32_t id = unknown_.empty() ? kNoToken : tokens_.Find(unknown_);
    Require(id != kNoToken,
            "a character has no token, and the tokenizer lacks its unk_token \"{}\"", unknown_);
    return id;
  }

  TokenTable tokens_;
  MergeTable merges_;
  std::bitset<1 << 16> joints_;              // Those that some merge joins.
  std::array<int32_t, 0x180> id_of_code_{};  // Enough for the spellings of all bytes.
  ByteTokens id_of_byte_{};
  bool ignore_merges_, fuse_unknown_, has_unknown_;
  std::string unknown_;
};

}  // namespace

std::unique_ptr<const WordModel> ReadBpe(const Component& model, TokenTable tokens,
                                         const MergeList& merges) {
  return std::make_unique<Bpe>(model, std::move(tokens), merges);
}

}  // namespace singa::data::tokenization
