#pragma once

#include <string>
#include <vector>

#include "data/dataset.h"
#include "data/table/typed_table.h"

namespace singa::data {

/// The values of a target at each step from its first time to its last. A step that has no row
/// repeats the one before it, so that no window knows anything of its future.
struct Series {
  std::vector<std::string> key;  ///< Its cells in the columns that tell the series apart.
  std::vector<double> values = {}, times = {};
  std::vector<size_t> rows = {};  ///< Those of the table that the values are from.

  int64_t size() const { return std::ssize(values); }
  bool IsObserved(int64_t step) const { return step == 0 || rows[step] != rows[step - 1]; }

  /// Returns the time so many steps after its last.
  double TimeAhead(int64_t steps, const ForecastProto& conf) const;

  /// These are of the window that ends before the step `origin`. One that starts before the series
  /// repeats its first value.
  double MeanBefore(int64_t origin, int64_t lags) const;
  double DeviationBefore(int64_t origin, int64_t lags) const;
  int64_t ObservedBefore(int64_t origin, int64_t lags) const;
  WindowScale ScaleBefore(int64_t origin, const ForecastProto& conf) const;
  /// Writes the start of a sample, as RowLayout::window counts it.
  void WriteWindow(int64_t origin, const ForecastProto& conf, std::span<float> sample) const;
};

/// Returns the series in the order of their first rows. The target, the time and the series'
/// columns must have been parsed. It fits the step unless `conf` has one, and throws InputError if
/// the times do not keep to it.
std::vector<Series> FindSeries(TypedTable& table, TableProto& conf);

}  // namespace singa::data
