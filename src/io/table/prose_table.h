#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "io/formats/delimited_text.h"

namespace singa::io {

/// Reads a table of prompts or documents row by row. Counting cells cannot tell the separator of
/// such a table, so the names in its header do.
class TableStream {
 public:
  using IsHeader = std::function<bool(std::span<const std::string> cells)>;

  /// Returns nothing if `is_header` accepts no line near the start. This consumes no text. The
  /// stream must outlive the table.
  static std::optional<TableStream> Open(TextStream& stream, const IsHeader& is_header);

  const std::vector<std::string>& columns() const { return columns_; }
  int64_t header_line() const { return header_.line; }
  /// Returns a row with a cell for every column, or nothing at the end. Throws InputError.
  std::optional<Record> Next();

 private:
  TableStream(TextStream& stream, Record header, char separator);

  TextStream* stream_;
  Record header_;
  char separator_;
  std::vector<std::string> columns_;
};

}  // namespace singa::io
