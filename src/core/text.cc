#include "core/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <vector>

namespace singa {
namespace {

char Lower(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c; }

/// The insertions, deletions, changes and swaps of neighbours between two words, ignoring case.
size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> older(b.size() + 1);
  std::vector<size_t> old(b.size() + 1);
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  const auto same = [&](size_t i, size_t j) { return Lower(a[i - 1]) == Lower(b[j - 1]); };
  for (size_t i = 1; i <= a.size(); ++i) {
    older.swap(old);
    old.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({old[j] + 1, row[j - 1] + 1, old[j - 1] + (same(i, j) ? 0 : 1)});
      if (i > 1 && j > 1 && same(i, j - 1) && same(i - 1, j)) {
        row[j] = std::min(row[j], older[j - 2] + 1);
      }
    }
  }
  return row.back();
}

}  // namespace

std::string Suggest(std::string_view word, std::span<const std::string> choices) {
  if (choices.empty()) return "there are none to choose from";
  const size_t tolerance = std::max<size_t>(1, (word.size() + 1) / 3);
  const std::string* nearest = nullptr;
  size_t least = tolerance + 1;
  for (const std::string& choice : choices) {
    size_t distance = EditDistance(word, choice);
    const bool contained = choice.find(word) != std::string::npos || word.starts_with(choice);
    if (contained && std::min(word.size(), choice.size()) >= 4) {
      distance = std::min(distance, tolerance);
    }
    if (distance < least) {
      least = distance;
      nearest = &choice;
    }
  }
  if (nearest != nullptr) return fmt::format("did you mean \"{}\"?", *nearest);
  return "the choices are " + ListSome(choices, 40);
}

std::string ListSome(std::span<const std::string> items, size_t most) {
  std::string list;
  for (const std::string& item : items.first(std::min(most, items.size()))) {
    list += (list.empty() ? "" : ", ") + item;
  }
  if (items.size() > most) list += fmt::format(" and {} more", items.size() - most);
  return list;
}

std::string Lowered(std::string text) {
  std::ranges::transform(text, text.begin(), Lower);
  return text;
}

std::string FillPattern(std::string_view pattern, std::span<const std::string_view> runs) {
  std::string name;
  size_t next = 0;
  for (const char& c : pattern) name += c == '*' ? runs[next++] : std::string_view(&c, 1);
  return name;
}

std::string FormatBytes(size_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB"};
  double amount = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; amount >= 1024 && unit + 1 < kUnits.size(); ++unit) amount /= 1024;
  return fmt::format("{:.1f} {}", amount, kUnits[unit]);
}

std::optional<std::vector<std::string_view>> MatchPattern(std::string_view pattern,
                                                          std::string_view name) {
  using Runs = std::vector<std::string_view>;
  size_t star = pattern.find('*');
  if (star == std::string_view::npos) return pattern == name ? std::optional(Runs()) : std::nullopt;
  if (!name.starts_with(pattern.substr(0, star))) return std::nullopt;
  name.remove_prefix(star);
  Runs runs;
  for (;;) {
    pattern.remove_prefix(star + 1);
    star = pattern.find('*');
    if (star == std::string_view::npos) break;
    const size_t found = name.find(pattern.substr(0, star));
    if (found == std::string_view::npos) return std::nullopt;
    runs.push_back(name.substr(0, found));
    name.remove_prefix(found + star);
  }
  if (!name.ends_with(pattern)) return std::nullopt;
  runs.push_back(name.substr(0, name.size() - pattern.size()));
  return runs;
}

}  // namespace singa
