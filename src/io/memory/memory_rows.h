#pragma once

// Reading a program's table as one from a file is read. Its rows count from 1.

#include <memory>
#include <string>

#include "io/memory/memory_data.h"
#include "io/table/table_reader.h"

namespace singa::io {

/// `data` must have rows.
std::unique_ptr<TableReader> OpenMemoryTable(std::shared_ptr<const MemoryData> data,
                                             const TableHints& hints);

/// Returns a JSON object for each row. `data` must have rows.
std::string JsonLinesOf(const std::shared_ptr<const MemoryData>& data);

}  // namespace singa::io
