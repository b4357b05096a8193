#pragma once

// CSV and TSV as spreadsheets and R save them.

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "io/file.h"

namespace singa::io {

/// The cells of one line, or of several if a quoted cell has newlines. They are trimmed.
struct Record {
  int64_t line = 0;
  std::vector<std::string> cells = {};
};

/// Those that are not blank, up to `most`. Throws InputError, starting with `source`, for a quote
/// that is never closed, and beyond kMaxRowBytes or kMaxColumns.
std::vector<Record> ParseRecords(std::string_view text, char separator, std::string_view source,
                                 size_t most = SIZE_MAX);

/// Whichever of tab, semicolon, | and comma cuts the most lines into equally many cells, if any
/// cuts one.
std::optional<char> GuessSeparator(std::string_view text);

/// Rows under named columns. It is held in memory.
struct Table {
  std::string source;
  std::vector<std::string> columns;  ///< A name may be empty.
  std::vector<Record> rows;          ///< Each has a cell for every column.
  bool decimal_comma = false;

  /// `separator` may be empty. `expected` helps to tell the header from titles above it. Throws
  /// InputError.
  static Table Read(const Path& path, std::string_view separator = {},
                    std::span<const std::string> expected = {});

  /// Throws InputError, with the nearest name, if there is none.
  size_t IndexOf(const std::string& column) const;
  /// As in "data.csv:12".
  std::string Locate(const Record& row) const;
  /// Nothing unless it is a finite one.
  std::optional<double> NumberIn(std::string_view cell) const;
};

/// Empty, "NA" and their like.
bool IsMissing(std::string_view cell);
std::optional<double> ParseNumber(std::string_view cell);
std::string_view Trimmed(std::string_view text);

}  // namespace singa::io
