#pragma once

// Cutting text into records and cells, and reading a cell.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/text_file.h"

namespace singa::io {

/// The cells of one line, or of several if a quoted cell has newlines. They are trimmed.
struct Record {
  int64_t line = 0;
  std::vector<std::string> cells = {};
};

/// How many of its cells are not empty.
size_t CountFilled(const Record& record);

/// The records that are not blank, up to `most`. Throws InputError, starting with `source`, for a
/// quote that is never closed, and beyond kMaxRowBytes or kMaxColumns.
std::vector<Record> ParseRecords(std::string_view text, char separator, std::string_view source,
                                 size_t most = SIZE_MAX);

/// Takes the next record that is not blank from a stream, and throws as ParseRecords does. Its
/// cells are prose: spaces within quotes stay, and so do quotes that only start a cell.
std::optional<Record> ReadProseRecord(TextStream& stream, char separator);

/// Whichever of tab, semicolon, | and comma cuts the most lines into equally many cells, if any
/// cuts one.
std::optional<char> GuessSeparator(std::string_view text);

/// Empty, "NA" and their like.
bool IsMissing(std::string_view cell);
std::optional<double> ParseNumber(std::string_view cell);
std::string_view Trimmed(std::string_view text);

}  // namespace singa::io
