#include "io/table/header.h"

#include <algorithm>
#include <set>
#include <span>
#include <unordered_set>

#include "core/check.h"
#include "io/formats/delimited_text.h"
#include "io/table/cell_text.h"
#include "io/table/dates.h"
#include "io/table/numbers.h"

namespace singa::io {
namespace {

constexpr size_t kSampledRows = 200;
/// How many titles and notes may stand above a header that its names show.
constexpr size_t kMostTitles = 30;

using Records = std::span<const Record>;
using Keys = std::unordered_set<std::string>;

enum class CellKind : uint8_t { kBlank, kNumber, kDate, kWord };

CellKind KindOfCell(std::string_view cell) {
  if (IsMissingNumber(cell)) return CellKind::kBlank;
  if (ReadNumber(cell)) return CellKind::kNumber;
  return ReadDate(cell) ? CellKind::kDate : CellKind::kWord;
}

/// How one cell compares with those below it.
struct CellBesideColumn {
  CellKind own;
  CellKind below = CellKind::kBlank;  ///< That of most of the filled ones.
  bool recurs = false;
  bool has_categories = false;  ///< Whether the words below are few, and each is frequent.

  CellBesideColumn(const Record& row, Records rest, size_t column)
      : own(KindOfCell(row.cells[column])) {
    std::array<size_t, 4> counts = {};
    std::set<std::string_view> distinct;
    for (const Record& other : rest) {
      if (other.cells.size() != row.cells.size() || other.cells == row.cells) continue;
      ++counts[static_cast<size_t>(KindOfCell(other.cells[column]))];
      distinct.insert(other.cells[column]);
    }
    counts.front() = 0;
    below = static_cast<CellKind>(std::ranges::max_element(counts) - counts.begin());
    recurs = distinct.contains(row.cells[column]);
    has_categories = below == CellKind::kWord && 5 * distinct.size() <= counts.back();
  }

  bool over_values() const { return below == CellKind::kNumber || below == CellKind::kDate; }
};

/// As years, wavelengths and pandas' default names are.
bool NumberTheColumns(std::span<const double> numbers) {
  if (numbers.size() < 2) return false;
  const double step = numbers[1] - numbers[0];
  bool even = step == 1 || (step > 0 && numbers.size() > 3);
  bool years = true;
  for (size_t i = 0; i < numbers.size(); ++i) {
    even = even && (i == 0 || numbers[i] - numbers[i - 1] == step);
    years = years && numbers[i] >= 1900 && numbers[i] <= 2100 &&
            numbers[i] == std::floor(numbers[i]) && (i == 0 || numbers[i] > numbers[i - 1]);
  }
  return even || years;
}

bool LooksLikeData(const Record& row, Records rest) {
  std::vector<double> numbers;
  size_t values = 0;
  size_t known = 0;
  size_t unknown = 0;
  for (size_t column = 0; column < row.cells.size(); ++column) {
    const CellBesideColumn cell(row, rest, column);
    if (cell.own == CellKind::kBlank) continue;
    if (cell.over_values() && cell.own != cell.below) return false;
    values += cell.over_values() ? 1 : 0;
    if (cell.has_categories) ++(cell.recurs ? known : unknown);
    if (const std::optional<double> number = ParseNumber(row.cells[column]))
      numbers.push_back(*number);
  }
  if (unknown > known || (known == 0 && NumberTheColumns(numbers))) return false;
  return values > 0 || (known > 1 && unknown == 0);
}

bool IsUsualUnit(std::string_view cell) {
  constexpr std::string_view kUnits =
      " mm cm m km in ft mg g kg t lb lbs ml l m2 m3 ms s sec min h hours days years yrs kw kwh "
      "kpa hpa bar v a w hz k c f pcs count ";
  return IsCurrency(cell) || cell.find_first_of("([%/") != std::string_view::npos ||
         cell.find("°") != std::string_view::npos ||
         kUnits.find(" " + Normalized(cell) + " ") != std::string_view::npos;
}

/// It has words or dashes, and no value, above the columns of values. One odd word, such as "tbd",
/// is only a bad cell.
bool HoldsUnits(const Record& row, Records rest) {
  std::set<std::string_view> units;
  size_t others = 0;
  for (size_t column = 0; column < row.cells.size(); ++column) {
    const CellBesideColumn cell(row, rest, column);
    if (cell.own == CellKind::kBlank) continue;
    if (cell.own != CellKind::kWord || cell.recurs) return false;
    if (cell.over_values()) units.insert(row.cells[column]);
    others += cell.over_values() ? 0 : 1;
  }
  const auto dashes = [](const Record& record) { return std::ranges::count(record.cells, "-"); };
  if (units.empty() && others == 0)
    return dashes(row) > 1 &&
           std::ranges::none_of(rest, [&](const Record& other) { return dashes(other) > 0; });
  return units.size() > 1 ||
         (units.size() == 1 && others == 0 && row.cells.size() > 1 && IsUsualUnit(*units.begin()));
}

size_t CountExpected(const Record& record, const Keys& expected) {
  return std::ranges::count_if(record.cells, [&](const std::string& cell) {
    return !ParseNumber(cell) && expected.contains(HeaderKey(cell));
  });
}

/// Counting cells cannot tell the separator of prose, so the names in a header go first.
char ChooseSeparator(std::string_view start, const Keys& expected) {
  std::optional<char> best;
  size_t widest = 0;
  for (const char separator : {'\n', ',', '\t', ';', '|'}) {
    for (const Record& record : ParseRecords(start, separator, "the table", kMostTitles)) {
      if (record.cells.size() <= widest || CountExpected(record, expected) == 0) continue;
      best = separator;
      widest = record.cells.size();
      break;
    }
  }
  return best ? *best : GuessSeparator(start).value_or('\n');
}

/// Returns the record with the most expected names, unless those are also cells of other rows.
std::optional<size_t> FindNamedHeader(Records records, const Keys& expected) {
  std::optional<size_t> best;
  std::pair<size_t, bool> most = {0, true};
  for (size_t i = 0; i < std::min(records.size(), kMostTitles); ++i) {
    const Record& record = records[i];
    const std::pair rank(CountExpected(record, expected), CountFilled(record) > 1);
    if (rank <= most) continue;
    best = i;
    most = rank;
  }
  if (!best || most.first > 1) return best;
  const auto is_row = [&](const Record& other) {
    return other.cells != records[*best].cells && CountExpected(other, expected) > 0;
  };
  return std::ranges::any_of(records.subspan(*best + 1), is_row) ? std::nullopt : best;
}

/// Returns the first that has about as many filled cells as any, or else as many as a sparse row.
size_t FindFirstFull(Records records) {
  const size_t fullest = CountFilled(std::ranges::max(records, {}, CountFilled));
  // R and pandas give the column of row names no name.
  const auto full = std::ranges::find_if(records, [&](const Record& record) {
    return CountFilled(record) + (fullest > 2 ? 1 : 0) >= fullest;
  });
  const auto sparse = std::find_if(records.begin(), full, [&](const Record& record) {
    return record.cells.size() == full->cells.size() && CountFilled(record) > 1 &&
           LooksLikeData(record, {full, records.end()});
  });
  return sparse - records.begin();
}

void NameByPlace(const Record& first, const std::string& source, const TableHints& hints,
                 TableHead& head) {
  head.width = first.cells.size();
  head.header_line = head.first_line = first.line;
  head.names = hints.names;
  if (head.names.size() > head.width) {
    std::erase_if(head.names, [&](const std::string& name) {
      return std::ranges::count(hints.optional_names, name) > 0;
    });
  }
  Require(hints.names.empty() || head.names.size() == head.width,
          "{}:{}: the table has no header, and {} cells in a row where {} are expected", source,
          first.line, head.width, hints.names.size());
  while (head.names.size() < head.width)
    head.names.push_back(fmt::format("column{}", head.names.size() + 1));
  if (!hints.header && hints.names.empty()) {
    head.remarks.push_back(fmt::format(
        "line {} looks like the other rows, so the columns are named column1 to column{}; if it is "
        "a header, say --header yes (table_conf.header in a job)",
        first.line, head.width));
  }
}

void NameByHeader(Records records, const std::string& source, TableHead& head) {
  const Record& header = records.front();
  const Records rows = records.subspan(1);
  head.names = head.header = header.cells;
  head.header_line = header.line;
  head.first_line = header.line + 1;
  // R's write.table has no cell for its row names in the header.
  const auto one_more = [&](const Record& row) {
    return row.cells.size() == header.cells.size() + 1 && !row.cells.back().empty();
  };
  if (!rows.empty() && std::ranges::all_of(rows, one_more))
    head.names.insert(head.names.begin(), "");
  head.width = head.names.size();
  while (head.names.back().empty()) head.names.pop_back();
  RequireDistinctNames(head.names, fmt::format("{}:{}", source, header.line));
  if (rows.size() < 2 || !HoldsUnits(rows.front(), rows.subspan(1))) return;
  head.first_line = rows.front().line + 1;
  head.remarks.push_back(fmt::format("line {} is left out, as it has units", rows.front().line));
}

}  // namespace

void RequireDistinctNames(const std::vector<std::string>& names, const std::string& place) {
  std::unordered_set<std::string_view> seen;
  for (const std::string& name : names)
    Require(name.empty() || seen.insert(name).second, "{}: two columns are named \"{}\"", place,
            name);
}

TableHead FindHead(std::string_view start, const std::string& source, const TableHints& hints) {
  Keys expected;
  for (const std::string& name : hints.expected) expected.insert(HeaderKey(name));
  expected.erase("");
  const bool announced = start.starts_with("sep=") && start.size() > 4;  // As Excel takes it.
  TableHead head;
  if (!hints.separator.empty() || announced) {
    head.separator = hints.separator.empty() ? start[4] : hints.separator.front();
  } else {
    head.separator = ChooseSeparator(start, expected);
  }
  const std::vector<Record> sample = ParseRecords(start, head.separator, source, kSampledRows);
  Require(sample.size() > (announced ? 1 : 0), "{}: the file is empty", source);
  const Records records = Records(sample).subspan(announced ? 1 : 0);
  const std::optional<size_t> named = FindNamedHeader(records, expected);
  const Records from =
      records.subspan(named && hints.header != false ? *named : FindFirstFull(records));
  const bool has_header = hints.header.value_or(
      named || (hints.names.empty() && !LooksLikeData(from.front(), from.subspan(1))));
  has_header ? NameByHeader(from, source, head) : NameByPlace(from.front(), source, hints, head);
  return head;
}

}  // namespace singa::io
