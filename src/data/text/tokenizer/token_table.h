#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace singa::data::tokenization {

inline constexpr int32_t kNoToken = -1;

/// Strings with an id each, in both directions. It hashes by open addressing, so that filling it
/// with a vocabulary allocates next to nothing.
class TokenTable {
 public:
  /// The largest id plus one.
  int64_t size() const { return std::ssize(spellings_); }
  /// How many ids have a token.
  int64_t count() const { return count_; }

  /// Empty for an id that has no token.
  const std::string& Spelling(int64_t id) const {
    static const std::string none;
    return id >= 0 && id < size() ? spellings_[id] : none;
  }

  /// Returns kNoToken for an unknown spelling.
  int32_t Find(std::string_view spelling) const {
    return slots_[SlotOf(spelling, HashOf(spelling))].id;
  }

  /// Returns false, and changes nothing, if the spelling or the id is taken.
  bool Add(std::string_view spelling, int32_t id) {
    if (2 * count_ >= std::ssize(slots_)) Grow();
    const uint32_t hash = HashOf(spelling);
    Slot& slot = slots_[SlotOf(spelling, hash)];
    if (slot.id != kNoToken || !Spelling(id).empty()) return false;
    slot = {hash, id};
    if (id >= size()) spellings_.resize(id + size_t{1});
    spellings_[id] = spelling;
    ++count_;
    return true;
  }

 private:
  struct Slot {
    uint32_t hash = 0;
    int32_t id = kNoToken;
  };

  static uint32_t HashOf(std::string_view spelling) {
    return std::hash<std::string_view>()(spelling);
  }

  /// The slot that has the spelling, or the free one that would take it.
  size_t SlotOf(std::string_view spelling, uint32_t hash) const {
    const size_t mask = slots_.size() - 1;
    for (size_t at = hash & mask;; at = (at + 1) & mask) {
      const Slot& slot = slots_[at];
      if (slot.id == kNoToken || (slot.hash == hash && spellings_[slot.id] == spelling)) return at;
    }
  }

  void Grow() {
    std::vector<Slot> grown(slots_.size() * 4);
    const size_t mask = grown.size() - 1;
    for (const Slot& slot : slots_) {
      if (slot.id == kNoToken) continue;
      size_t at = slot.hash & mask;
      while (grown[at].id != kNoToken) at = (at + 1) & mask;
      grown[at] = slot;
    }
    slots_ = std::move(grown);
  }

  std::vector<std::string> spellings_;
  std::vector<Slot> slots_ = std::vector<Slot>(8);  // Always a power of two.
  int64_t count_ = 0;
};

}  // namespace singa::data::tokenization
