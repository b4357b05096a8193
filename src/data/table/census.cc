#include "data/table/census.h"

#include <algorithm>

#include "io/table/dates.h"

namespace singa::data {

NumberCensus::NumberCensus(const io::Cells& cells, const MissingWords& missing, bool may_stop,
                           std::span<double> values) {
  for (size_t row = 0; const std::string_view cell : cells) {
    double& value = values[row++] = NAN;
    if (const auto word = other_words.find(cell); word != other_words.end()) {
      ++word->second;
      ++others;
    } else if (const std::optional<io::WrittenNumber> number = io::ReadNumber(cell)) {
      if (missing.Has(number->with_point)) continue;
      value = number->with_point;
      Count(cell, *number);
    } else if (!missing.InValues(cell)) {
      ++others;
      if (other_words.size() <= kMostOtherWords) other_words.emplace(cell, 1);
      if (may_stop && other_words.size() > kMostOtherWords && 2 * others > std::ssize(values))
        return;
    }
  }
}

void NumberCensus::Count(std::string_view cell, const io::WrittenNumber& number) {
  constexpr size_t kMostUnits = 32;
  constexpr size_t kExactDigits = 15;
  ++numbers;
  if (!number.fits_both()) {
    ++(std::isnan(number.with_comma) ? point : comma);
  } else if (number.ambiguous()) {
    if (ambiguous++ == 0) first_ambiguous = {number.with_point, number.with_comma};
    const double grouped = std::max(std::fabs(number.with_point), std::fabs(number.with_comma));
    ends_in_zero = ends_in_zero || std::fmod(grouped, 10) == 0;
  } else {
    unmarked += number.with_point != 0 ? 1 : 0;
    const bool unusual = (cell.size() > 2 && cell.front() == '0') || cell.size() > kExactDigits + 1;
    has_codes =
        has_codes || (unusual && cell.find_first_not_of("0123456789") == std::string_view::npos);
  }
  if (number.unit.empty()) {
    ++without_unit;
  } else if (const auto known = units.find(number.unit); known != units.end()) {
    ++known->second;
  } else if (units.size() < kMostUnits) {
    units.emplace(number.unit, 1);
  }
}

std::string NumberCensus::CommonUnit() const {
  const auto most =
      std::ranges::max_element(units, {}, [](const auto& entry) { return entry.second; });
  if (most == units.end()) return {};
  return most->second >= without_unit || io::IsCurrency(most->first) ? most->first : "";
}

/// Where the comma is the decimal mark, files have semicolons. A program that writes "1.200" for a
/// fraction writes "900.000" too, and not "900".
std::optional<TableProto::DecimalMark> NumberCensus::CustomaryMark(char separator) const {
  const bool has_points =
      std::fabs(first_ambiguous.with_point) < std::fabs(first_ambiguous.with_comma);
  const bool looks_grouped = unmarked > 0 && ends_in_zero;
  if (separator == ';') {
    if (has_points || looks_grouped) return std::nullopt;
    return TableProto::kComma;
  }
  if (has_points ? looks_grouped : separator != ',' && !looks_grouped) return std::nullopt;
  return TableProto::kPoint;
}

DateCensus::DateCensus(const io::Cells& cells, const MissingWords& missing) {
  constexpr int64_t kEnoughToTell = 64;
  for (const std::string_view cell : cells) {
    const std::optional<io::WrittenDate> date = io::ReadDate(cell);
    if (!date) {
      others += missing.InValues(cell) ? 0 : 1;
      if (others > kEnoughToTell + dates) return;
      continue;
    }
    ++dates;
    day_first += std::isnan(date->month_first) ? 1 : 0;
    month_first += std::isnan(date->day_first) ? 1 : 0;
    ambiguous += date->ambiguous() ? 1 : 0;
    has_days = has_days || date->has_day;
  }
}

}  // namespace singa::data
