#pragma once

// CSV and TSV as spreadsheets and R save them.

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
  /// it. Throws InputError.
  static Table Read(const Path& path, std::string_view separator = {},
                    std::span<const std::string> expected = {}, const std::string& encoding = {});

  /// Throws InputError, with the nearest name, if there is none.
  size_t IndexOf(const std::string& column) const;
  /// As in "data.csv:12".
  std::string Locate(const Record& row) const;
  /// Nothing unless it is a finite one.
  std::optional<double> NumberIn(std::string_view cell) const;
};

}  // namespace singa::io
