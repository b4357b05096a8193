#pragma once

// CSV and TSV as spreadsheets and R save them.

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "io/file.h"
#include "io/formats/delimited_text.h"

namespace singa::io {

/// Rows under named columns. It is held in memory.
struct Table {
  std::string source;
  std::vector<std::string> columns;  ///< A name may be empty.
  std::vector<Record> rows;          ///< Each has a cell for every column.
  bool decimal_comma = false;

  /// `separator` and `encoding` may be empty. `expected` helps to tell the header from titles above
  /// it, and a name that differs from one of those only in its case is taken for that. Throws
  /// InputError.
  static Table Read(const Path& path, std::string_view separator = {},
                    std::span<const std::string> expected = {}, const std::string& encoding = {});
  /// The same for a table of prose, which is read as by a TableStream if its header has an expected
  /// name.
  static Table ReadProse(const Path& path, std::string_view separator,
                         std::span<const std::string> expected, const std::string& encoding);

  /// Throws InputError, with the nearest name, if there is none.
  size_t IndexOf(const std::string& column) const;
  /// As in "data.csv:12".
  std::string Locate(const Record& row) const;
  /// Nothing unless it is a finite one.
  std::optional<double> NumberIn(std::string_view cell) const;
};

/// Reads a table of prose row by row. Counting cells cannot tell the separator of such a table, so
/// the names in its header do.
class TableStream {
 public:
  using IsHeader = std::function<bool(std::span<const std::string> cells)>;

  /// Returns nothing if `is_header` accepts no line near the start. This consumes no text. The
  /// stream must outlive the table.
  static std::optional<TableStream> Open(TextStream& stream, const IsHeader& is_header);

  const std::vector<std::string>& columns() const { return table_.columns; }
  int64_t header_line() const { return header_.line; }
  /// Returns a row with a cell for every column, or nothing at the end. Throws InputError.
  std::optional<Record> Next();
  /// Returns the rows that are left, and throws in the same way.
  Table ReadAll() &&;

 private:
  TableStream(TextStream& stream, Record header, char separator);

  TextStream* stream_;
  Record header_;
  char separator_;
  Table table_;  // Without its rows.
};

}  // namespace singa::io
