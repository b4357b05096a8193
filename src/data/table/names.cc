#include "data/table/names.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <set>

#include "core/text.h"
#include "io/formats/delimited_text.h"
#include "io/table/cell_text.h"
#include "io/table/numbers.h"

namespace singa::data {
namespace {

constexpr int kSeveralNames = -1;

bool CaseMatters(std::span<const CountedName> written) {
  constexpr size_t kLettersOfAnAlphabet = 10;
  std::set<std::string> folded;
  bool hybrid = false;
  for (const auto& [name, count] : written) {
    if (name.size() > 4) return false;
    const std::string key = io::Normalized(name);
    const size_t letters = std::ranges::count_if(key, [](char c) { return (c & 0xC0) != 0x80; });
    const bool doubled = key.size() == 2 && key[0] == key[1];
    if (letters > 1 && !doubled) return false;
    hybrid = hybrid || (doubled && name[0] != name[1]);
    folded.insert(key);
  }
  return hybrid || written.size() - folded.size() >= kLettersOfAnAlphabet;
}

/// The keys by which another spelling is found, the strictest first. They never clash.
std::vector<std::string> LooseKeysOf(std::string_view name) {
  std::vector<std::string> keys = {"k" + NameKey(name)};
  std::string pointed(name);
  if (pointed.size() < 4 || pointed[pointed.size() - 4] != ',')
    std::ranges::replace(pointed, ',', '.');
  if (const std::optional<double> number = io::ParseNumber(pointed);
      number && name.size() <= io::kExactDigits)
    keys.push_back(fmt::format("n{}", *number));
  if (const std::optional<int> truth = TruthOf(name)) keys.push_back(fmt::format("t{}", *truth));
  return keys;
}

}  // namespace

uint32_t& NameList::SlotOf(std::string_view name) {
  size_t at = std::hash<std::string_view>()(name);
  while (slots_[at &= slots_.size() - 1] != 0 && (*this)[slots_[at] - 1] != name) ++at;
  return slots_[at];
}

size_t NameList::Add(std::string_view name) {
  if (2 * size() >= slots_.size()) {
    slots_.assign(std::max<size_t>(8, 2 * slots_.size()), 0);
    for (uint32_t number = 0; number < size(); ++number) SlotOf((*this)[number]) = number + 1;
  }
  uint32_t& slot = SlotOf(name);
  if (slot == 0) {
    starts_.push_back(text_.append(name).size());
    counts_.push_back(0);
    slot = static_cast<uint32_t>(size());
  }
  ++counts_[slot - 1];
  return slot - 1;
}

std::vector<CountedName> NameList::Counted() const {
  std::vector<CountedName> names(size());
  for (size_t number = 0; number < size(); ++number)
    names[number] = {(*this)[number], counts_[number]};
  return names;
}

std::string NameKey(std::string_view name) {
  std::string key = io::Normalized(name);
  const size_t mark = key.find_last_not_of('0');
  // Three zeros may be a thousand.
  const bool whole = mark != std::string::npos && (key[mark] == '.' || key[mark] == ',') &&
                     key.size() - mark != 4 && key.find_first_not_of("-0123456789") == mark;
  if (whole && mark > 0) key.resize(mark);
  return key;
}

std::vector<CountedName> MergeSpellings(std::span<const CountedName> written) {
  struct Spellings {
    CountedName commonest;
    int64_t count = 0;
  };
  const bool keeps_case = CaseMatters(written);
  std::map<std::string, Spellings> merged;
  for (const CountedName& each : written) {
    Spellings& own =
        merged[keeps_case ? io::Normalized(each.name, io::LetterCase::kKept) : NameKey(each.name)];
    if (own.count == 0 ||
        std::pair(-each.count, each.name) < std::pair(-own.commonest.count, own.commonest.name))
      own.commonest = each;
    own.count += each.count;
  }
  std::vector<CountedName> names;
  names.reserve(merged.size());
  for (const auto& [key, own] : merged) names.push_back({own.commonest.name, own.count});
  return names;
}

std::optional<int> TruthOf(std::string_view cell) {
  constexpr std::array<std::string_view, 8> kWords = {"0",     "1",    "0.0", "1.0",
                                                      "false", "true", "no",  "yes"};
  const auto* const word = std::ranges::find(kWords, Lowered(std::string(cell)));
  if (word == kWords.end()) return std::nullopt;
  return static_cast<int>(word - kWords.begin()) % 2;
}

void NameIndex::Add(const std::string& name, int number) {
  exact_.emplace(name, number);
  for (std::string& key : LooseKeysOf(name)) {
    const auto [known, added] = alike_.emplace(std::move(key), number);
    if (!added) known->second = kSeveralNames;
  }
}

std::optional<int> NameIndex::Find(std::string_view name) const {
  if (const auto exact = exact_.find(std::string(name)); exact != exact_.end())
    return exact->second;
  for (const std::string& key : LooseKeysOf(name)) {
    const auto alike = alike_.find(key);
    if (alike != alike_.end() && alike->second != kSeveralNames) return alike->second;
  }
  return std::nullopt;
}

}  // namespace singa::data
