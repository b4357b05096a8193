#pragma once

#include <memory>

#include "io/table/table_reader.h"

namespace singa::io {

/// Reads one sheet of an .xlsx file: that which the hints name, or else the visible one that has
/// most of the expected columns. A row's line is its number in the sheet.
std::unique_ptr<TableReader> OpenWorkbook(const Path& path, const TableHints& hints);

}  // namespace singa::io
