#include "io/formats/table_file.h"

#include <algorithm>
#include <set>
#include <utility>

#include "core/check.h"
#include "core/text.h"
#include "io/memory_budget.h"
#include "io/text_file.h"

namespace singa::io {
namespace {

/// How many lines are looked at to tell the header.
constexpr size_t kHeaderLines = 200;

/// The first that has an expected name, or else about as many filled cells as any.
size_t FindHeader(std::span<const Record> records, std::span<const std::string> expected) {
  records = records.first(std::min(records.size(), kHeaderLines));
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

/// Drops the cells beyond the last column that has a name. `written` counts the header's cells.
void FitRow(const Table& table, int64_t header_line, size_t written, char separator, Record& row) {
  const bool fits = row.cells.size() <= written;
  while (row.cells.size() > table.columns.size() && (fits || row.cells.back().empty()))
    row.cells.pop_back();
  if (row.cells.size() == table.columns.size()) return;
  Fail(
      "{}: this row has {} cells, but the header on line {} has {}; a cell with a \"{}\" in it "
      "needs quotes",
      table.Locate(row), row.cells.size(), header_line, table.columns.size(),
      separator == '\t' ? "\\t" : std::string(1, separator));
}

/// Returns the first record that `is_header` accepts, unless it is a row under another header.
std::optional<Record> FindKnownHeader(const TextStream& stream, std::string_view start,
                                      char separator, const TableStream::IsHeader& is_header) {
  TextStream lines(stream.source(), start, stream.line());
  try {
    Record above;
    for (size_t count = 0; count < kHeaderLines; ++count) {
      std::optional<Record> record = ReadProseRecord(lines, separator);
      if (!record) break;
      const bool is_row = above.line + 1 == record->line && CountFilled(above) > 1 &&
                          CountFilled(above) >= CountFilled(*record);
      if (!is_row && is_header(record->cells)) return record;
      above = std::move(*record);
    }
  } catch (const InputError&) {
    return std::nullopt;  // With this separator, a quote is left open before any header.
  }
  return std::nullopt;
}

void SpellAsExpected(std::span<const std::string> expected, std::vector<std::string>& columns) {
  for (const std::string& name : expected) {
    const auto fits = [&](const std::string& column) { return Lowered(column) == Lowered(name); };
    if (std::ranges::count_if(columns, fits) == 1) *std::ranges::find_if(columns, fits) = name;
  }
}

void RequireNoArchive(const Path& path, std::string_view start) {
  Require(!start.starts_with("PK\x03\x04"),
          "{}: this is a workbook or an archive; save the table as CSV", path.string());
}

Table ParseTable(const std::string& text, const std::string& source, std::string_view separator,
                 std::span<const std::string> expected) {
  Table table{source};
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
    return ParseTable(text, source, ";", expected);  // One column, with decimal commas.
  table.columns = header.cells;
  // R's write.table has no cell for its row names in the header.
  const auto one_more = [&](const Record& row) {
    return row.cells.size() == header.cells.size() + 1 && !row.cells.back().empty();
  };
  if (std::ranges::all_of(table.rows, one_more)) table.columns.insert(table.columns.begin(), "");
  const size_t written = table.columns.size();
  while (table.columns.back().empty()) table.columns.pop_back();
  RequireNames(table, header);
  SpellAsExpected(expected, table.columns);
  for (Record& row : table.rows) FitRow(table, header.line, written, between, row);
  table.decimal_comma = HasDecimalCommas(table.rows, between);
  return table;
}

}  // namespace

Table Table::Read(const Path& path, std::string_view separator,
                  std::span<const std::string> expected, const std::string& encoding) {
  Require(separator.size() <= 1, "{}: the separator \"{}\" is not one character", path.string(),
          separator);
  const InputFile file(path);  // Only once, as a pipe cannot be read again.
  RequireNoArchive(path, file.Start());
  return ParseTable(ReadEncodedText(file, encoding), path.string(), separator, expected);
}

Table Table::ReadProse(const Path& path, std::string_view separator,
                       std::span<const std::string> expected, const std::string& encoding) {
  if (!separator.empty()) return Read(path, separator, expected, encoding);
  const InputFile file(path);
  RequireNoArchive(path, file.Start());
  const std::string text = ReadEncodedText(file, encoding);
  TextStream stream(path.string(), text, 1);
  std::optional<TableStream> rows =
      TableStream::Open(stream, [&](std::span<const std::string> cells) {
        return std::ranges::find_first_of(cells, expected, {}, Lowered, Lowered) != cells.end();
      });
  if (!rows) return ParseTable(text, path.string(), {}, expected);
  Table table = std::move(*rows).ReadAll();
  SpellAsExpected(expected, table.columns);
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

std::optional<TableStream> TableStream::Open(TextStream& stream, const IsHeader& is_header) {
  const std::string_view start = stream.Peek(size_t{1} << 16);
  std::optional<TableStream> best;
  for (const char separator : {',', '\t', ';', '|'}) {
    std::optional<Record> header = FindKnownHeader(stream, start, separator, is_header);
    if (header && (!best || header->cells.size() > best->header_.cells.size()))
      best = TableStream(stream, std::move(*header), separator);
  }
  return best;
}

TableStream::TableStream(TextStream& stream, Record header, char separator)
    : stream_(&stream),
      header_(std::move(header)),
      // Nothing separates the cells of a single column, so a comma in one needs no quotes.
      separator_(header_.cells.size() == 1 ? '\n' : separator),
      table_{stream.source(), header_.cells} {
  while (table_.columns.back().empty()) table_.columns.pop_back();
}

std::optional<Record> TableStream::Next() {
  if (stream_->line() <= header_.line) RequireNames(table_, header_);
  while (stream_->line() < header_.line && !stream_->window().empty())
    stream_->Consume(std::min(stream_->window().find('\n'), stream_->window().size()) + 1);
  while (std::optional<Record> row = ReadProseRecord(*stream_, separator_)) {
    if (row->cells == header_.cells) continue;  // Files that were joined repeat it.
    FitRow(table_, header_.line, header_.cells.size(), separator_, *row);
    return row;
  }
  return std::nullopt;
}

Table TableStream::ReadAll() && {
  std::vector<Record> rows;
  while (std::optional<Record> row = Next()) {
    Reserve(table_.source, rows, rows.size() + 1);
    rows.push_back(*std::move(row));
  }
  Require(!rows.empty(), "{}: the table has a header, and no rows", table_.source);
  table_.decimal_comma = HasDecimalCommas(rows, separator_);
  table_.rows = std::move(rows);
  return std::move(table_);
}

}  // namespace singa::io
