#include "io/table/csv_reader.h"

#include <algorithm>

#include "core/check.h"
#include "io/formats/delimited_text.h"
#include "io/limits.h"
#include "io/memory_budget.h"
#include "io/table/header.h"

namespace singa::io {
namespace {

using Row = std::span<const std::string_view>;

/// Returns enough whole lines to tell the header by.
std::string_view FirstLinesOf(TextStream& stream) {
  constexpr int64_t kFewestLines = 8;
  for (size_t size = size_t{1} << 17;; size *= 2) {
    const std::string_view start = stream.Peek(size);
    if (start.size() < size || size > kMaxRowBytes) return start;
    if (std::ranges::count(start, '\n') >= kFewestLines) return start.substr(0, start.rfind('\n'));
  }
}

class CsvReader final : public TableReader {
 public:
  CsvReader(std::unique_ptr<TextStream> stream, const TableHints& hints, ShortRows short_rows)
      : stream_(std::move(stream)),
        head_(FindHead(FirstLinesOf(*stream_), stream_->source(), hints)),
        records_(*stream_, head_.separator, RecordReader::Quotes::kMayStray),
        keeps_bad_rows_(hints.keeps_bad_rows),
        pads_(short_rows == ShortRows::kArePadded) {
    records_.ExpectCells(head_.width);
  }

  Table Read(size_t most) override {
    Table table(stream_->source(), head_.names);
    if (!pads_) table.separator = head_.separator;
    table.has_header = !head_.header.empty();
    table.remarks = std::exchange(head_.remarks, {});
    while (table.rows() < most) {
      if (!records_.Next()) {
        DropWaitingRows(table);
        break;
      }
      const Row row = records_.cells();
      if (records_.line() < head_.first_line || IsPassedOver(row)) continue;
      if (MayBeBelowTable(row)) {
        Reserve(table.source(), waiting_, waiting_.size() + 1);
        waiting_.push_back(records_.ToRecord());
        continue;
      }
      for (const Record& record : std::exchange(waiting_, {}))
        Add(std::vector<std::string_view>(record.cells.begin(), record.cells.end()), record.line,
            table);
      Add(row, records_.line(), table);
    }
    return table;
  }

 private:
  /// Files that were joined repeat the header.
  bool IsPassedOver(Row row) const {
    return std::ranges::equal(row, head_.header) ||
           (row.size() == 1 && head_.width > 1 && !pads_ && row.front().starts_with('#'));
  }

  /// Spreadsheets save empty rows there, and people write notes, such as "Source: census".
  bool MayBeBelowTable(Row row) const {
    if (head_.width == 1 || !std::ranges::all_of(row.subspan(1), &std::string_view::empty))
      return false;
    const std::string_view first = row.front();
    if (first.empty()) return true;
    const bool apart = !waiting_.empty() || records_.line() > last_line_ + 1;
    return first.find(' ') != std::string_view::npos &&
           ((row.size() == 1 && !pads_) || apart || first.find(": ") != std::string_view::npos);
  }

  void DropWaitingRows(Table& table) {
    for (const Record& record : std::exchange(waiting_, {})) {
      if (CountFilled(record) > 0)
        table.remarks.push_back(fmt::format("line {} is left out, as it is a note", record.line));
    }
  }

  void Add(Row row, int64_t line, Table& table) {
    const size_t columns = head_.names.size();
    const bool fits = row.size() <= head_.width || pads_;
    while (row.size() > columns && (fits || row.back().empty())) row = row.first(row.size() - 1);
    const bool blank = std::ranges::all_of(row, &std::string_view::empty);
    if (row.size() != columns && !pads_ && !blank) {
      const std::string fault =
          fmt::format("{}:{}: {}", table.source(), line,
                      DescribeRaggedRow(row.size(), head_.header_line, columns, head_.separator));
      Require(keeps_bad_rows_, "{}", fault);
      table.faults.emplace(table.rows(), fault);
      row = row.first(1);  // It is mostly a key.
    }
    size_t bytes = columns + sizeof(line);
    for (size_t column = 0; column < columns; ++column) {
      const std::string_view cell = column < row.size() ? row[column] : std::string_view();
      table.columns[column].Append(cell);
      bytes += cell.size();
    }
    table.lines.push_back(line);
    last_line_ = stream_->line() - 1;
    budget_.Spend(table.source(), bytes);
  }

  std::unique_ptr<TextStream> stream_;
  TableHead head_;
  RecordReader records_;
  bool keeps_bad_rows_, pads_;
  std::vector<Record> waiting_;  // They are rows only if another follows.
  int64_t last_line_ = 0;
  GrowthBudget budget_;
};

}  // namespace

std::unique_ptr<TableReader> OpenCsvTable(std::unique_ptr<TextStream> stream,
                                          const TableHints& hints, ShortRows short_rows) {
  return std::make_unique<CsvReader>(std::move(stream), hints, short_rows);
}

std::string DescribeRaggedRow(size_t cells, int64_t header_line, size_t columns, char separator) {
  return fmt::format(
      "this row has {} cells, but line {} has {}; a cell with a \"{}\" in it needs quotes", cells,
      header_line, columns, separator == '\t' ? "\\t" : std::string(1, separator));
}

}  // namespace singa::io
