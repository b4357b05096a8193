#pragma once

// Finding where the rows of a delimited text begin, and what its columns are called.

#include <string>
#include <string_view>
#include <vector>

#include "io/table/table_reader.h"

namespace singa::io {

struct TableHead {
  /// A table of one column has '\n', so that a comma in its cells needs no quotes.
  char separator = ',';
  std::vector<std::string> names = {};   ///< Without the empty ones at the end.
  std::vector<std::string> header = {};  ///< Its cells as written. Empty if there is none.
  size_t width = 0;                      ///< How many cells a row is written with.
  int64_t header_line = 0;               ///< That of the header, or else of the first row.
  int64_t first_line = 1;                ///< No row starts before it.
  std::vector<std::string> remarks = {};
};

/// `start` is the first whole lines of the text. Throws InputError, starting with `source`.
TableHead FindHead(std::string_view start, const std::string& source, const TableHints& hints);

/// Throws InputError, starting with `place`, if two columns have one name.
void RequireDistinctNames(const std::vector<std::string>& names, const std::string& place);

}  // namespace singa::io
