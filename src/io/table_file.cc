#include "io/table_file.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <map>
#include <set>

#include "core/check.h"
#include "core/text.h"
#include "io/limits.h"

namespace singa::io {
namespace {

/// How many lines are looked at to tell the separator and the header.
constexpr size_t kSample = 200;

class RecordParser {
 public:
  RecordParser(std::string_view text, char separator, std::string_view source)
      : text_(text), source_(source), ends_{separator, '\n'} {}

  bool done() const { return at_ >= text_.size(); }

  Record Next() {
    Record record{line_};
    first_line_ = line_;
    start_ = at_;
    for (bool more = true; more; ++at_) {
      Require(record.cells.size() < kMaxColumns, "{}:{}: this row has more than {} cells", source_,
              first_line_, kMaxColumns);
      record.cells.push_back(Cell());
      more = !done() && text_[at_] != '\n';
    }
    ++line_;
    return record;
  }

 private:
  /// Stops at the separator or the newline after it.
  std::string Cell() {
    std::string cell;
    const size_t first = std::min(text_.find_first_not_of(' ', at_), text_.size());
    if (text_.substr(first).starts_with('"')) {
      at_ = first;
      ReadQuoted(cell);
    }
    const size_t end =
        std::min(text_.find_first_of(std::string_view(ends_.data(), 2), at_), text_.size());
    RequireShort(end);
    cell += text_.substr(at_, end - at_);
    at_ = end;
    return std::string(Trimmed(cell));
  }

  void ReadQuoted(std::string& cell) {
    for (; at_ < text_.size() && text_[at_] == '"';
         cell += text_.substr(at_).starts_with('"') ? "\"" : "") {
      const size_t close = text_.find('"', at_ + 1);
      Require(close != std::string_view::npos, "{}:{}: a quote opens here, and is never closed",
              source_, line_);
      RequireShort(close);
      cell += text_.substr(at_ + 1, close - at_ - 1);
      at_ = close + 1;
    }
    line_ += std::ranges::count(cell, '\n');
    std::erase(cell, '\r');
  }

  void RequireShort(size_t end) const {
    if (end - start_ <= kMaxRowBytes) return;
    Fail("{}:{}: this row is longer than {}; is a quote left open?", source_, first_line_,
         FormatBytes(kMaxRowBytes));
  }

  std::string_view text_, source_;
  std::array<char, 2> ends_;
  size_t at_ = 0;
  int64_t line_ = 1;
  size_t start_ = 0;  // Of the record that is being read, like the next.
  int64_t first_line_ = 1;
};

size_t CountFilled(const Record& record) {
  return record.cells.size() - std::ranges::count(record.cells, "");
}

/// The number of cells that most of them have, and how many do.
std::pair<size_t, size_t> UsualWidthOf(std::span<const Record> records) {
  std::map<size_t, size_t> counts;
  for (const Record& record : records) ++counts[record.cells.size()];
  std::pair<size_t, size_t> usual;
  for (const auto& [width, count] : counts) {
    if (count >= usual.second) usual = {width, count};
  }
  return usual;
}

/// The first that has an expected name, or else about as many filled cells as any.
size_t FindHeader(std::span<const Record> records, std::span<const std::string> expected) {
  records = records.first(std::min(records.size(), kSample));
  const size_t fullest = CountFilled(std::ranges::max(records, {}, CountFilled));
  const auto names = [&](const Record& record) {
    return 2 * CountFilled(record) >= fullest &&
           std::ranges::find_first_of(record.cells, expected) != record.cells.end();
  };
  auto header = std::ranges::find_if(records, names);
  // R and pandas give the column of row names no name.
  if (header == records.end())
    header = std::ranges::find_if(records, [&](const Record& record) {
      return CountFilled(record) + (fullest > 2 ? 1 : 0) >= fullest;
    });
  return header - records.begin();
}

/// "1,234" may be a thousand, unless the separator shows that the comma is in use for decimals.
bool HasDecimalCommas(std::span<const Record> rows, char separator) {
  int64_t lead = 0;
  for (const Record& row : rows) {
    for (std::string cell : row.cells) {
      const size_t mark = cell.find_first_of(".,");
      if (mark == std::string::npos) continue;
      const bool comma = std::exchange(cell[mark], '.') == ',';
      const bool may_be_thousands = cell.size() - mark == 4 && (!comma || separator != ';');
      if (ParseNumber(cell) && !may_be_thousands) lead += comma ? 1 : -1;
    }
  }
  return lead > 0;
}

void RequireNames(const Table& table, const Record& header) {
  Require(
      !std::ranges::all_of(
          table.columns, [](const std::string& name) { return name.empty() || ParseNumber(name); }),
      "{}: a table starts with the names of its columns, and this has numbers; add a header, or "
      "use a kCSVInput",
      table.Locate(header));
  std::set<std::string> seen;
  for (const std::string& name : table.columns)
    Require(name.empty() || seen.insert(name).second, "{}: two columns are named \"{}\"",
            table.Locate(header), name);
}

}  // namespace

std::string_view Trimmed(std::string_view text) {
  for (size_t before = SIZE_MAX; text.size() < before;) {
    before = text.size();
    for (const std::string_view space : {" ", "\t", "\r", "\xC2\xA0"}) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

bool IsMissing(std::string_view cell) {
  constexpr std::array<std::string_view, 10> kWords = {"",    "NA",  "N/A",  "n/a",  "#N/A",
                                                       "NaN", "nan", "null", "NULL", "?"};
  return std::ranges::count(kWords, cell) > 0;
}

std::optional<double> ParseNumber(std::string_view cell) {
  if (cell.starts_with('+')) cell.remove_prefix(1);
  double value = NAN;
  const char* const end = std::from_chars(cell.data(), cell.data() + cell.size(), value).ptr;
  return end == cell.data() + cell.size() && std::isfinite(static_cast<float>(value))
             ? std::optional(value)
             : std::nullopt;
}

std::vector<Record> ParseRecords(std::string_view text, char separator, std::string_view source,
                                 size_t most) {
  std::vector<Record> records;
  for (RecordParser parser(text, separator, source); !parser.done() && records.size() < most;) {
    if (Record record = parser.Next(); CountFilled(record) > 0)
      records.push_back(std::move(record));
  }
  return records;
}

std::optional<char> GuessSeparator(std::string_view text) {
  std::optional<char> best;
  size_t most = 0;
  for (const char separator : {'\t', ';', '|', ','}) {
    try {
      const auto [width, count] = UsualWidthOf(ParseRecords(text, separator, "", kSample));
      if (width < 2 || count <= most) continue;
      best = separator;
      most = count;
    } catch (const InputError&) {
      if (!best) best = separator;  // Unless another fits, this one says where the quote is.
    }
  }
  return best;
}

Table Table::Read(const Path& path, std::string_view separator,
                  std::span<const std::string> expected) {
  Table table{path.string()};
  Require(separator.size() <= 1, "{}: the separator \"{}\" is not one character", table.source,
          separator);
  Require(!StartOf(path).starts_with("PK\x03\x04"),
          "{}: this is a workbook or an archive; save the table as CSV", table.source);
  const std::string text = ReadUsersText(path);
  const bool announced = text.starts_with("sep=") && text.size() > 4;  // As Excel takes it.
  const char between = !separator.empty()
                           ? separator.front()
                           : (announced ? text[4] : GuessSeparator(text).value_or(','));
  table.rows = ParseRecords(text, between, table.source);
  if (announced) table.rows.erase(table.rows.begin());
  Require(!table.rows.empty(), "{}: the file is empty", table.source);

  const auto header_at =
      table.rows.begin() + static_cast<ptrdiff_t>(FindHeader(table.rows, expected));
  const Record header = std::move(*header_at);
  table.rows.erase(table.rows.begin(), header_at + 1);
  Require(!table.rows.empty(), "{}: the table has a header, and no rows", table.source);
  const auto two = [](const Record& row) { return row.cells.size() == 2; };
  if (between == ',' && header.cells.size() == 1 && separator.empty() &&
      std::ranges::any_of(table.rows, two))
    return Read(path, ";", expected);  // One column, with decimal commas.
  table.columns = header.cells;
  // R's write.table has no cell for its row names in the header.
  const auto one_more = [&](const Record& row) {
    return row.cells.size() == header.cells.size() + 1 && !row.cells.back().empty();
  };
  if (std::ranges::all_of(table.rows, one_more)) table.columns.insert(table.columns.begin(), "");
  const size_t written = table.columns.size();
  while (table.columns.back().empty()) table.columns.pop_back();
  RequireNames(table, header);
  for (Record& row : table.rows) {
    const bool fits = row.cells.size() <= written;
    while (row.cells.size() > table.columns.size() && (fits || row.cells.back().empty()))
      row.cells.pop_back();
    if (row.cells.size() == table.columns.size()) continue;
    Fail(
        "{}: this row has {} cells, but the header on line {} has {}; a cell with a \"{}\" in it "
        "needs quotes",
        table.Locate(row), row.cells.size(), header.line, table.columns.size(),
        between == '\t' ? "\\t" : std::string(1, between));
  }
  table.decimal_comma = HasDecimalCommas(table.rows, between);
  return table;
}

size_t Table::IndexOf(const std::string& column) const {
  const auto found = std::ranges::find(columns, column);
  if (found == columns.end() || column.empty())
    Fail("{}: there is no column \"{}\"; {}", source, column, Suggest(column, columns));
  return found - columns.begin();
}

std::string Table::Locate(const Record& row) const {
  return fmt::format("{}:{}", source, row.line);
}

std::optional<double> Table::NumberIn(std::string_view cell) const {
  if (!decimal_comma) return ParseNumber(cell);
  if (cell.find('.') != std::string_view::npos) return std::nullopt;
  std::string pointed(cell);
  std::ranges::replace(pointed, ',', '.');
  return ParseNumber(pointed);
}

}  // namespace singa::io
