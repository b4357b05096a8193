#pragma once

// Tables as spreadsheets, R and pandas save them. Every failure is an InputError.

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "io/file.h"
#include "io/table/table.h"

namespace singa::io {

/// What the caller knows of a file. All of it may be left out.
struct TableHints {
  /// Some names of its columns, which help to tell the separator, the header and the sheet.
  std::vector<std::string> expected = {};
  std::string separator = {}, encoding = {}, sheet = {};
  std::optional<bool> header = {};
  /// The names for a file without a header, and those of them that it may lack altogether.
  std::vector<std::string> names = {}, optional_names = {};
  /// Whether a row with too many or too few cells goes into Table::faults, and is no error.
  bool keeps_bad_rows = false;
  int threads = 1;  ///< That parse JSON.
};

/// Reads a table in parts, so that it need not fit in memory.
class TableReader {
 public:
  /// Takes CSV or TSV, JSON objects, any of those gzipped or in a zip archive, an .xlsx file, or a
  /// table in memory.
  static std::unique_ptr<TableReader> Open(const Path& path, const TableHints& hints);
  virtual ~TableReader() = default;

  /// Returns the next rows, and about `most` of them. There are none only at the end.
  virtual Table Read(size_t most) = 0;
};

/// Reads all of a table, which must have rows.
Table ReadTable(const Path& path, const TableHints& hints = {});

/// Returns whether the name of a file is one of a table, such as "train.csv.gz".
bool IsNamedAsTable(const Path& file);
/// Returns "train" for that one.
std::string StemOfTable(const Path& file);

}  // namespace singa::io
