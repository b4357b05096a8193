#pragma once

#include <memory>

#include "io/table/table_reader.h"
#include "io/text_file.h"

namespace singa::io {

/// Each object is a row, and each key a column. The keys of an object within it are joined to its
/// own by a dot. A key that a row lacks is a missing value.
std::unique_ptr<TableReader> OpenJsonTable(std::unique_ptr<TextStream> stream,
                                           const TableHints& hints);

}  // namespace singa::io
