#pragma once

// The names of categories and classes, which may be spelt in several ways.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace singa::data {

struct CountedName {
  std::string_view name;
  int64_t count = 0;
};

/// Different texts, in the order in which they have come. It takes little more room than they do.
class NameList {
 public:
  /// Counts the name, and returns its number.
  size_t Add(std::string_view name);

  size_t size() const { return counts_.size(); }
  std::string_view operator[](size_t number) const {
    return std::string_view(text_).substr(starts_[number], starts_[number + 1] - starts_[number]);
  }
  /// The names last until the next Add.
  std::vector<CountedName> Counted() const;

 private:
  uint32_t& SlotOf(std::string_view name);

  std::string text_;
  std::vector<size_t> starts_ = {0};
  std::vector<int64_t> counts_;
  std::vector<uint32_t> slots_;  // An open hash table of numbers plus one.
};

/// Returns what all spellings of a name have in common. They differ in case, spacing and Unicode
/// form, and "3.0" is "3".
std::string NameKey(std::string_view name);

/// Returns one entry for each NameKey, in their order, with its commonest spelling. Case is kept
/// apart among the letters of an alphabet, and among genotypes such as "AA", "Aa" and "aa".
std::vector<CountedName> MergeSpellings(std::span<const CountedName> written);

/// Returns 1 for "yes", "true" or "1", and 0 for their opposites, in any case. Otherwise nothing.
std::optional<int> TruthOf(std::string_view cell);

/// Finds a name by its own spelling, or else as the only one that has its NameKey, its value as a
/// number, or its truth.
class NameIndex {
 public:
  NameIndex() = default;
  template <typename Names>
  explicit NameIndex(const Names& names) {
    for (int number = 0; const std::string& name : names) Add(name, number++);
  }

  bool Has(std::string_view name) const { return exact_.contains(std::string(name)); }
  std::optional<int> Find(std::string_view name) const;

 private:
  void Add(const std::string& name, int number);

  std::unordered_map<std::string, int> exact_, alike_;
};

}  // namespace singa::data
