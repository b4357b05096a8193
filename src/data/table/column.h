#pragma once

// The one place that decides what a column holds, from all its cells.

#include <cmath>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "data/table/cell_form.h"
#include "data/table/names.h"
#include "io/table/table.h"

namespace singa::data {

struct Column {
  enum class Kind : uint8_t { kNumbers, kDates, kNames };
  struct Fault {
    int64_t line;
    std::string reason;
  };

  bool has_names() const { return kind == Kind::kNames; }
  /// For a column of names. It is empty for an empty cell.
  std::string_view NameAt(size_t row) const {
    return std::isnan(values[row]) ? std::string_view() : names[static_cast<size_t>(values[row])];
  }
  /// Returns the offset from UTC of the date on that line, as it is written.
  std::string_view ZoneAt(int64_t line) const;
  /// Takes each of its values for the name of a category.
  void ConvertToNames();
  /// Returns a hash of each row's cell, which is the same however the table was saved. It continues
  /// from those in `hashes`.
  void AddToHashes(const MissingWords& missing, std::span<uint64_t> hashes, int threads = 1) const;

  std::string name;
  Kind kind = Kind::kNames;
  /// For each row: a number, a time in seconds, or a place in `names`. It is NaN for an empty cell,
  /// and among numbers and dates for any that is missing or bad.
  std::vector<double> values = {};
  NameList names = {};
  ColumnProto form = {};  ///< The unit, the marks and the words that a feature keeps of it.
  bool has_days = true;   ///< Otherwise its dates are only times of day.
  std::map<int64_t, std::string> zones = {};  ///< In a forecast, by the lines where they change.
  std::vector<Fault> faults = {};
  /// Why it cannot be used, if so: it is ambiguous, or has more than a few faults.
  std::string problem = {};
};

struct ColumnRequest {
  std::string name;
  size_t index = 0;
  const ColumnProto* known = nullptr;  ///< What training has fitted for it, if anything.
  bool as_names = false;
};

/// How many cells of a file have shown each convention so far.
struct Conventions {
  int64_t point = 0, comma = 0;
  int64_t day_first = 0, month_first = 0;
};

/// Reads those columns, and frees their cells. One whose own cells are ambiguous follows `conf`, or
/// else the others. Throws only for a lack of memory.
std::vector<Column> ReadColumns(io::Table& table, std::span<const ColumnRequest> requests,
                                const TableProto& conf, Conventions& conventions, int threads);

/// Returns whether most of a column's first cells are numbers.
bool LooksNumeric(const io::Cells& cells);

}  // namespace singa::data
