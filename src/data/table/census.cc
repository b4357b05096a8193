#include "data/table/census.h"

#include <algorithm>
#include <unordered_map>

#include "io/table/dates.h"

namespace singa::data {

NumberCensus::NumberCensus(const io::Cells& cells, const MissingWords& missing, bool may_stop,
                           std::span<double> values) {
  constexpr size_t kMostRemembered = 4096;
  // Cells that are no numbers, each with what counts it, or with null if it is missing.
  std::unordered_map<std::string_view, int64_t*> words;
  int64_t unlisted = 0;
  for (size_t row = 0; const std::string_view cell : cells) {
    double& value = values[row++] = NAN;
    const auto known = words.empty() ? words.end() : words.find(cell);
    int64_t* count = nullptr;
    if (known != words.end()) {
      count = known->second;
    } else if (const std::optional<io::WrittenNumber> number = io::ReadNumber(cell)) {
      if (missing.Has(number->with_point)) continue;
      value = number->with_point;
      Count(cell, *number);
      continue;
    } else {
      if (!missing.InValues(cell))
        count = other_words.size() <= kMostOtherWords ? &other_words[std::string(cell)] : &unlisted;
      if (words.size() < kMostRemembered) words.emplace(cell, count);
    }
    if (count == nullptr) continue;
    ++*count;
    ++others;
    if (may_stop && other_words.size() > kMostOtherWords && 2 * others > std::ssize(values)) return;
  }
}

void NumberCensus::Count(std::string_view cell, const io::WrittenNumber& number) {
  constexpr size_t kMostUnits = 32;
  ++numbers;
  if (!number.fits_both()) {
    ++(std::isnan(number.with_comma) ? point : comma);
  } else if (number.ambiguous()) {
    if (ambiguous++ == 0) first_ambiguous = {number.with_point, number.with_comma};
    const double grouped = std::max(std::fabs(number.with_point), std::fabs(number.with_comma));
    ends_in_zero = ends_in_zero || static_cast<int64_t>(std::min(grouped, 1e18)) % 10 == 0;
  } else {
    unmarked += number.with_point != 0 ? 1 : 0;
    const bool unusual =
        (cell.size() > 2 && cell.front() == '0') || cell.size() > io::kExactDigits + 1;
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
