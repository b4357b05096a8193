#pragma once

// How the cells of a table become numbers.

#include <algorithm>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "data/format.h"
#include "io/formats/table_file.h"
#include "singa/job.pb.h"

namespace singa::data {

/// Returns whether a list of columns in a job has that name.
inline bool Lists(const google::protobuf::RepeatedPtrField<std::string>& names,
                  const std::string& name) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

/// Whether most of the column's cells look like numbers, even ones that cannot be read.
bool LooksNumeric(const io::Table& table, size_t column);

/// The mean and deviation of a column, or its categories, over some rows. It passes over bad cells.
ColumnProto FitColumn(const io::Table& table, size_t column,
                      std::span<const io::Record* const> rows, bool categorical);

/// A column of free text, with more buckets for more words.
ColumnProto FitText(const io::Table& table, size_t column, std::span<const io::Record* const> rows);

/// Turns the rows of one table into samples, or into real targets, by columns that have been
/// fitted.
class RowEncoder {
 public:
  using Columns = google::protobuf::RepeatedPtrField<ColumnProto>;

  /// Both must outlive this. Throws InputError if the table lacks a column.
  RowEncoder(const Columns& columns, const io::Table& table);

  static int64_t WidthOf(const Columns& columns);

  /// Appends WidthOf values.
  void Encode(const io::Record& row, std::vector<float>& values);
  /// Throws InputError, which lists them, if there have been cells that should be numbers and are
  /// not.
  void RequireNumbers() const;
  /// A line for each column that had categories that were not fitted, or numbers far from its own.
  std::vector<std::string> Notices() const;

 private:
  struct Place {
    size_t cell;
    std::unordered_map<std::string_view, int> categories = {};
    int64_t unseen = 0;
    std::string example = {};  ///< Of those, or the number that is furthest from the mean.
    int64_t numbers = 0, far = 0;
    float furthest = 0;  ///< In deviations.
  };

  const Columns& columns_;
  const io::Table& table_;
  std::vector<Place> places_;
  std::vector<std::string> faults_;
};

/// How the input's real targets are scaled for training. Empty if they are not.
inline const RowEncoder::Columns& TargetScalesOf(const LayerProto& input) {
  return IsTable(input) ? input.table_conf().target_scale() : input.store_conf().target_scale();
}

}  // namespace singa::data
