#pragma once

// Where the values of a table's columns lie in a sample. docs/formats.md describes them.

#include <cstdint>
#include <string>
#include <vector>

#include "singa/job.pb.h"

namespace singa::data {

/// The field that has a row's columns, in an input whose samples are texts or pictures.
inline constexpr const char* kColumnsField = "columns";

/// A sample has these parts in this order. Unless the table is `embedded`, it has only the first.
struct RowLayout {
  /// The places of one feature. One that it lacks is -1.
  struct Slots {
    int64_t first = 0, width = 1;  ///< Of its value, its one-hot values, its words or its id.
    int64_t flag = -1;             ///< This is 1 where the value is missing.
    int64_t position = -1;
    int64_t first_id = 0;  ///< That of a missing value. The next is that of any rare category.
  };

  /// The ids that a column has besides those of its categories.
  static constexpr int64_t kSpecialIds = 2;

  explicit RowLayout(const TableProto& conf);

  int64_t words_at() const { return plain; }
  int64_t numbers_at() const { return plain + words; }
  int64_t positions_at() const { return numbers_at() + numbers; }
  int64_t ids_at() const { return positions_at() + numbers; }
  int64_t width() const { return ids_at() + ids; }

  int64_t window = 0;  ///< How many of the plain values, at their start, are a forecast's window.
  int64_t plain = 0;   ///< Values that a net takes as they are.
  int64_t words = 0;
  int64_t numbers = 0;  ///< Those that are embedded. Their positions among their knots follow them.
  int64_t ids = 0;

  int64_t bins = 0;     ///< The most intervals that any of those numbers has.
  int64_t entries = 0;  ///< All ids are below this.
  std::vector<Slots> features;
};

/// A column of the file, with all the places of a sample that depend on it.
struct ColumnPlaces {
  std::string name;
  std::vector<int64_t> places = {};
};
std::vector<ColumnPlaces> PlacesOfColumns(const TableProto& conf);

/// Returns whether the feature is a number, which a date's weekday is not.
inline bool IsNumber(const ColumnProto& feature) {
  return feature.category().empty() && !feature.has_word_buckets() &&
         feature.part() != ColumnProto::kWeekday;
}

}  // namespace singa::data
