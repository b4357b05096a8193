#pragma once

// Reading one cell, once the form of its column is known.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "singa/job.pb.h"

namespace singa::data {

/// What stands for a missing value, by table_conf.missing.
class MissingWords {
 public:
  explicit MissingWords(const TableProto& conf);

  bool InNames(std::string_view cell) const;
  bool InValues(std::string_view cell) const;
  /// Returns whether the number is a stand-in, as -999 may be.
  bool Has(double number) const {
    return !numbers_.empty() && std::ranges::count(numbers_, number) > 0;
  }

 private:
  std::vector<std::string> words_;
  std::vector<double> numbers_;
};

/// How the numbers or the dates of a column are written.
struct CellForm {
  /// Takes what training has shown, but with a decimal point. `feature` must outlive it.
  static CellForm Of(const ColumnProto& feature, const TableProto& conf);

  /// Returns the number or the time in seconds, NaN if it is missing, or nothing for a bad cell.
  std::optional<double> Read(std::string_view cell, const MissingWords& missing) const;
  /// Returns whether a setting would decide the cell.
  bool IsAmbiguous(std::string_view cell) const;
  /// Says what is wrong with a bad cell of that column.
  std::string Explain(std::string_view cell, const std::string& column) const;

  bool dates = false;
  /// Without one of these two, a cell that it would decide is bad.
  std::optional<TableProto::DecimalMark> decimal_mark = {};
  std::optional<TableProto::DateOrder> date_order = {};
  std::string unit = {};
  bool needs_unit = false;   ///< As where "5%" stands beside "0.05".
  double most_fraction = 0;  ///< Among percentages, a bare number up to this may be a fraction.
  const ColumnProto* known = nullptr;  ///< Its other_word are missing too. It may be null.
};

/// Returns the greatest fraction that would be near the feature's percentages, or 0 if it has none.
double MostFractionOf(const ColumnProto& feature);

/// Returns whether both name one unit, as "$" and "USD" do.
bool AreSameUnit(std::string_view a, std::string_view b);

}  // namespace singa::data
