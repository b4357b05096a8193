#pragma once

// Cutting text into records and cells, and reading a cell.

#include <cmath>
#include <cstdint>
#include <optional>
#include <span>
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

/// Takes records from a stream, which must outlive it. Throws InputError, with the line, beyond
/// kMaxRowBytes or kMaxColumns.
class RecordReader {
 public:
  enum class Quotes : uint8_t {
    /// A quote that is never closed is an error. Spaces within quotes stay.
    kOfProse,
    /// A quote that is never closed, or that would swallow other rows, ends with its cell.
    kMayStray,
  };

  RecordReader(TextStream& stream, char separator, Quotes quotes)
      : stream_(stream), separator_(separator), quotes_(quotes) {}

  /// Tells it how many cells a row has, by which it knows rows between two stray quotes.
  void ExpectCells(size_t count) { width_ = count; }

  /// Moves on to the next line that is not white space alone. Returns false at the end.
  bool Next();
  int64_t line() const { return line_; }
  /// They last until the next call of Next.
  std::span<const std::string_view> cells() const { return cells_; }
  Record ToRecord() const { return {line_, {cells_.begin(), cells_.end()}}; }

 private:
  std::string_view text() const { return stream_.window(); }
  bool Has(size_t at, char c) { return stream_.Peek(at + 1).size() > at && text()[at] == c; }
  /// Returns where the next of that character is, or else the end of the text.
  size_t Find(char c, size_t from);
  size_t EndOfCell(size_t from);
  void RequireShort(size_t end) const;
  /// These return where the record or the cell ends.
  size_t ReadQuotedRecord(bool one_line);
  size_t ReadCell(size_t start, bool one_line);
  bool SwallowsRows(std::string_view record) const;

  TextStream& stream_;  // Its window starts with the record that is being read.
  char separator_;
  Quotes quotes_;
  size_t width_ = 0;
  int64_t line_ = 0;
  std::vector<std::string_view> cells_;
  std::string unquoted_;      // The cells of a record that has quotes.
  std::vector<size_t> ends_;  // Of each of those.
};

/// The records that are not blank, up to `most`. Their quotes may stray. Errors start with
/// `source`.
std::vector<Record> ParseRecords(std::string_view text, char separator, std::string_view source,
                                 size_t most = SIZE_MAX);

/// Whichever of tab, semicolon, | and comma cuts the most lines into equally many cells, if any
/// cuts one.
std::optional<char> GuessSeparator(std::string_view text);

/// These return NaN and nothing unless the cell is a plain number that is finite as a float.
double NumberOrNan(std::string_view cell);
inline std::optional<double> ParseNumber(std::string_view cell) {
  const double value = NumberOrNan(cell);
  return std::isnan(value) ? std::nullopt : std::optional(value);
}
std::string_view Trimmed(std::string_view text);

}  // namespace singa::io
