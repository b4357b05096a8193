#include "data/table/summary_rows.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/check.h"
#include "core/text.h"
#include "data/table/column.h"
#include "io/table/cell_text.h"
#include "io/table/numbers.h"

namespace singa::data {
namespace {

/// So many rows at the end may be summaries, such as a total and an average.
constexpr size_t kLastRows = 3;

bool IsSummaryWord(std::string_view word) {
  constexpr std::array<std::string_view, 17> kWords = {
      "total",  "totals",         "subtotal", "grandtotal", "sum",       "summe",
      "gesamt", "gesamtergebnis", "totale",   "totaal",     "合计",      "合計",
      "итого",  "average",        "avg",      "mean",       "mittelwert"};
  std::string key = io::HeaderKey(word);
  if (key.ends_with(':')) key.pop_back();
  return std::ranges::count(kWords, key) > 0;
}

/// As "Total", "North total" and "Total 2024" are.
bool NamesSummary(std::string_view cell) {
  constexpr size_t kLongest = 48;
  if (cell.size() < 3 || cell.size() > kLongest) return false;
  return IsSummaryWord(cell.substr(0, cell.find(' '))) ||
         (cell.find(' ') != std::string_view::npos &&
          IsSummaryWord(cell.substr(cell.rfind(' ') + 1)));
}

class SummaryFinder {
 public:
  SummaryFinder(const io::Table& table, Summaries which) : table_(table) {
    std::vector<size_t> numeric;
    for (size_t column = 0; column < table.columns.size(); ++column) {
      const bool numbers = LooksNumeric(table.columns[column]);
      if (numbers) numeric.push_back(column);
      if (column < 2 || !numbers) FindLabels(column, column < 2 && !numbers);
    }
    if (which == Summaries::kAny && table.rows() > kLastRows + 1)
      candidates_.try_emplace(table.rows() - 1);
    if (candidates_.empty()) return;
    for (size_t column = 0; column < table.columns.size(); ++column)
      Compare(column, std::ranges::binary_search(numeric, column));
  }

  std::vector<size_t> Rows() const {
    std::vector<size_t> rows;
    for (const auto& [row, found] : candidates_) {
      const bool by_numbers = found.matches > 0 && found.matches >= found.mismatches;
      const bool by_gaps = found.labels == Labels::kUnique && (found.gaps > 0 || found.misplaced);
      if (found.labels == Labels::kNone ? by_numbers && (found.matches > 1 || found.gaps > 0)
                                        : by_numbers || by_gaps)
        rows.push_back(row);
    }
    return rows;
  }

 private:
  enum class Labels : uint8_t { kNone, kShared, kUnique };
  struct Candidate {
    Labels labels = Labels::kNone;
    int64_t matches = 0, mismatches = 0;
    int64_t gaps = 0;        ///< Its empty cells in columns that are otherwise full.
    bool misplaced = false;  ///< Whether its word stands among numbers or dates.
  };

  bool AtAnEnd(size_t row) const { return row == 0 || row + kLastRows >= table_.rows(); }

  void FindLabels(size_t column, bool anywhere) {
    NameList words;
    std::vector<bool> labels;
    std::vector<std::pair<size_t, std::string_view>> found;
    bool digits = true;  // Whether all the others start with one.
    for (size_t row = 0; const std::string_view cell : table_.columns[column]) {
      const bool digit = cell.empty() || (cell.front() >= '0' && cell.front() <= '9');
      bool label = false;
      if (!digit && AtAnEnd(row)) {
        label = NamesSummary(cell);
      } else if (!digit && anywhere) {
        constexpr size_t kMostRemembered = 4096;
        const size_t word = labels.size() < kMostRemembered ? words.Add(cell) : SIZE_MAX;
        if (word == labels.size()) labels.push_back(NamesSummary(cell));
        label = word != SIZE_MAX ? labels[word] : cell.find("otal") != std::string_view::npos;
      }
      if (label) found.emplace_back(row, cell);
      digits = digits && (digit || label);
      ++row;
    }
    if (2 * found.size() > table_.rows()) return;
    for (const auto& [row, cell] : found) {
      Candidate& candidate = candidates_[row];
      const bool unique = AtAnEnd(row) && IsSummaryWord(cell) && CountCells(column, cell) == 1;
      candidate.labels = std::max(candidate.labels, unique ? Labels::kUnique : Labels::kShared);
      candidate.misplaced = candidate.misplaced || (unique && digits);
    }
  }

  size_t CountCells(size_t column, std::string_view wanted) const {
    size_t count = 0;
    for (const std::string_view cell : table_.columns[column]) count += cell == wanted ? 1 : 0;
    return count;
  }

  double ValueOf(std::string_view cell) const {
    const std::optional<io::WrittenNumber> number = io::ReadNumber(cell);
    if (!number) return NAN;
    const bool comma =
        std::isnan(number->with_point) || (number->ambiguous() && table_.separator == ';');
    return comma ? number->with_comma : number->with_point;
  }

  struct Sum {
    double total = 0, largest = 0;
    int64_t count = 0;

    void Add(double value) {
      if (std::isnan(value)) return;
      total += value;
      largest = std::max(largest, std::fabs(value));
      ++count;
    }
    /// The cells may be rounded. A sum that one of its terms could be shows nothing.
    bool Explains(double value, bool as_mean) const {
      constexpr double kRounding = 2e-3;
      const auto near = [&](double expected) {
        return value != 0 && std::fabs(value - expected) <= kRounding * std::fabs(expected);
      };
      return count > 1 && ((near(total) && std::fabs(total) > largest) ||
                           (as_mean && near(total / static_cast<double>(count))));
    }
  };

  /// Saves adding up a long column whose last cell is no larger than its first ones.
  bool MayEndInSum(size_t column) const {
    constexpr size_t kFirstCells = 16;
    if (candidates_.size() > 1 || candidates_.begin()->second.labels != Labels::kNone) return true;
    Sum first;
    size_t row = 0;
    for (const std::string_view cell : table_.columns[column]) {
      if (row++ == kFirstCells) break;
      if (row < table_.rows()) first.Add(ValueOf(cell));
    }
    return std::fabs(ValueOf(table_.columns[column].back())) >
           (table_.rows() > 100 * kFirstCells ? 4 : 1) * first.largest;
  }

  void Compare(size_t column, bool numeric) {
    const io::Cells& cells = table_.columns[column];
    const bool adds = numeric && MayEndInSum(column);
    if (!adds && candidates_.size() == 1 && candidates_.contains(table_.rows() - 1) &&
        !cells.back().empty())
      return;
    struct Seen {
      Candidate* candidate;
      std::string_view cell;
      Sum section;
    };
    std::vector<Seen> seen;
    Sum all;
    Sum section;
    bool full = true;
    auto next = candidates_.begin();
    for (size_t row = 0; const std::string_view cell : cells) {
      if (const size_t own = row++; next != candidates_.end() && next->first == own) {
        seen.push_back({&next++->second, cell, std::exchange(section, {})});
        continue;
      }
      full = full && !cell.empty();
      const double value = adds ? ValueOf(cell) : NAN;
      all.Add(value);
      section.Add(value);
    }
    for (const auto& [candidate, cell, own] : seen) {
      candidate->gaps += full && cell.empty() ? 1 : 0;
      const double value = adds ? ValueOf(cell) : NAN;
      if (std::isnan(value)) continue;
      const bool as_mean = candidate->labels == Labels::kUnique;
      ++(all.Explains(value, as_mean) || own.Explains(value, false) ? candidate->matches
                                                                    : candidate->mismatches);
    }
  }

  const io::Table& table_;
  std::map<size_t, Candidate> candidates_;  // By their rows.
};

}  // namespace

void DropSummaryRows(io::Table& table, Summaries which) {
  if (table.rows() < 3 || table.keeps_all_rows) return;
  const std::vector<size_t> rows = SummaryFinder(table, which).Rows();
  if (rows.empty()) return;
  std::vector<bool> kept(table.rows(), true);
  std::vector<std::string> lines;
  for (const size_t row : rows) {
    kept[row] = false;
    lines.push_back(std::to_string(table.lines[row]));
  }
  table.KeepRows(kept);
  table.remarks.push_back(
      rows.size() == 1
          ? fmt::format("line {} is left out, as it is a row of totals", lines.front())
          : fmt::format("lines {} are left out, as they are rows of totals", ListSome(lines)));
}

}  // namespace singa::data
