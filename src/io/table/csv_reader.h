#pragma once

#include <memory>

#include "io/table/table_reader.h"
#include "io/text_file.h"

namespace singa::io {

enum class ShortRows : bool { kAreFaults, kArePadded };

std::unique_ptr<TableReader> OpenCsvTable(std::unique_ptr<TextStream> stream,
                                          const TableHints& hints,
                                          ShortRows short_rows = ShortRows::kAreFaults);

/// Says that a row has another number of cells than the header.
std::string DescribeRaggedRow(size_t cells, int64_t header_line, size_t columns, char separator);

}  // namespace singa::io
