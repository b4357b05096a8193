#pragma once

// What all the cells of a column show about its form.

#include <map>
#include <optional>
#include <span>
#include <string>

#include "data/table/cell_form.h"
#include "io/table/numbers.h"
#include "io/table/table.h"

namespace singa::data {

struct NumberCensus {
  /// More different words than this are no stand-ins for numbers.
  static constexpr size_t kMostOtherWords = 5;

  /// Writes each number into `values` as it reads with a decimal point. If it `may_stop`, it does
  /// so once the column is sure to hold something else.
  NumberCensus(const io::Cells& cells, const MissingWords& missing, bool may_stop,
               std::span<double> values);

  /// Returns the unit of most cells, or a currency that some of them lack.
  std::string CommonUnit() const;
  /// Returns the decimal mark by the customs of files with that separator, if those decide it.
  std::optional<TableProto::DecimalMark> CustomaryMark(char separator) const;

  int64_t numbers = 0, others = 0;
  int64_t point = 0, comma = 0;  ///< Cells that fit only that decimal mark.
  int64_t ambiguous = 0;
  io::WrittenNumber first_ambiguous = {};
  int64_t unmarked = 0;       ///< Whole numbers without any mark.
  bool ends_in_zero = false;  ///< Whether an ambiguous one does, as "1.200".
  bool has_codes = false;     ///< Such as "00123", or more digits than a double has.
  int64_t without_unit = 0;
  std::map<std::string, int64_t, std::less<>> units;
  /// The others, unless they are over kMostOtherWords different ones. It then has one more.
  std::map<std::string, int64_t, std::less<>> other_words;

 private:
  void Count(std::string_view cell, const io::WrittenNumber& number);
};

struct DateCensus {
  /// It stops at once unless most of the first cells are dates.
  DateCensus(const io::Cells& cells, const MissingWords& missing);

  int64_t dates = 0, others = 0;
  int64_t day_first = 0, month_first = 0;  ///< Cells that fit only that order.
  int64_t ambiguous = 0;
  bool has_days = false;
};

}  // namespace singa::data
