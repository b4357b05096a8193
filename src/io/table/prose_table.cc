#include "io/table/prose_table.h"

#include <algorithm>
#include <utility>

#include "core/check.h"
#include "io/table/csv_reader.h"
#include "io/table/header.h"

namespace singa::io {
namespace {

/// Takes the next record that is not blank.
std::optional<Record> ReadProseRecord(TextStream& stream, char separator) {
  for (RecordReader reader(stream, separator, RecordReader::Quotes::kOfProse); reader.Next();) {
    if (Record record = reader.ToRecord(); CountFilled(record) > 0) return record;
  }
  return std::nullopt;
}

/// Returns the first record that `is_header` accepts, unless it is a row under another header.
std::optional<Record> FindKnownHeader(const TextStream& stream, std::string_view start,
                                      char separator, const TableStream::IsHeader& is_header) {
  constexpr size_t kHeaderLines = 200;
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

}  // namespace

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
      columns_(header_.cells) {
  while (columns_.back().empty()) columns_.pop_back();
}

std::optional<Record> TableStream::Next() {
  if (stream_->line() <= header_.line)
    RequireDistinctNames(columns_, fmt::format("{}:{}", stream_->source(), header_.line));
  while (stream_->line() < header_.line && !stream_->window().empty())
    stream_->Consume(std::min(stream_->window().find('\n'), stream_->window().size()) + 1);
  while (std::optional<Record> row = ReadProseRecord(*stream_, separator_)) {
    std::vector<std::string>& cells = row->cells;
    if (cells == header_.cells) continue;  // Files that were joined repeat it.
    const bool fits = cells.size() <= header_.cells.size();
    while (cells.size() > columns_.size() && (fits || cells.back().empty())) cells.pop_back();
    if (cells.size() == columns_.size()) return row;
    Fail("{}:{}: {}", stream_->source(), row->line,
         DescribeRaggedRow(cells.size(), header_.line, columns_.size(), separator_));
  }
  return std::nullopt;
}

}  // namespace singa::io
