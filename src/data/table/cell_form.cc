#include "data/table/cell_form.h"

#include <algorithm>
#include <array>

#include "core/check.h"
#include "io/formats/delimited_text.h"
#include "io/table/cell_text.h"
#include "io/table/dates.h"
#include "io/table/numbers.h"

namespace singa::data {
namespace {

std::optional<double> ValueOf(const io::WrittenNumber& number, const CellForm& form) {
  const bool may_be_fraction =
      std::fmin(std::fabs(number.with_point), std::fabs(number.with_comma)) <= form.most_fraction;
  const bool bare_fits = (!form.needs_unit && !may_be_fraction) || number.with_point == 0;
  // Formatting a column as money changes none of its numbers.
  const bool unit_fits =
      form.unit.empty() ? io::IsCurrency(number.unit) : AreSameUnit(number.unit, form.unit);
  if (number.unit.empty() ? !bare_fits : !unit_fits) return std::nullopt;
  if (!number.ambiguous())
    return std::isnan(number.with_point) ? number.with_comma : number.with_point;
  if (!form.decimal_mark) return std::nullopt;
  return form.decimal_mark == TableProto::kPoint ? number.with_point : number.with_comma;
}

/// A laboratory writes "<3" for what it cannot measure. That counts as a tenth beyond the limit.
std::optional<double> ValueBeyond(std::string_view cell, const CellForm& form) {
  for (const std::string_view sign : {"<=", ">=", "<", ">", "≤", "≥"}) {
    if (!cell.starts_with(sign)) continue;
    const std::optional<io::WrittenNumber> number =
        io::ReadNumber(io::Trimmed(cell.substr(sign.size())));
    const std::optional<double> limit = number ? ValueOf(*number, form) : std::nullopt;
    const double side = sign.starts_with('<') || sign == "≤" ? -1 : 1;
    return limit ? std::optional(*limit + side * std::fabs(*limit) / 10) : std::nullopt;
  }
  return std::nullopt;
}

/// A date that fits only the other order shows that the column has both.
std::optional<double> ValueOf(const io::WrittenDate& date, const CellForm& form) {
  if (!form.date_order && date.ambiguous()) return std::nullopt;
  const bool day_first =
      form.date_order ? form.date_order == TableProto::kDayFirst : !std::isnan(date.day_first);
  const double time = day_first ? date.day_first : date.month_first;
  return std::isnan(time) ? std::nullopt : std::optional(time);
}

}  // namespace

MissingWords::MissingWords(const TableProto& conf)
    : words_(conf.missing().begin(), conf.missing().end()) {
  for (const std::string& word : words_) {
    if (const std::optional<double> number = io::ParseNumber(word)) numbers_.push_back(*number);
  }
}

bool MissingWords::InNames(std::string_view cell) const {
  if (cell.empty() || std::ranges::count(words_, cell) > 0) return true;
  return words_.size() == numbers_.size() && io::IsMissing(cell);
}

bool MissingWords::InValues(std::string_view cell) const {
  return cell.empty() || io::IsMissingNumber(cell) || std::ranges::count(words_, cell) > 0;
}

CellForm CellForm::Of(const ColumnProto& feature, const TableProto& conf) {
  CellForm form{.dates = feature.has_part(), .unit = feature.unit(), .known = &feature};
  form.decimal_mark = TableProto::kPoint;
  form.most_fraction = MostFractionOf(feature);
  if (feature.has_date_order()) form.date_order = feature.date_order();
  if (conf.has_date_order()) form.date_order = conf.date_order();
  return form;
}

std::optional<double> CellForm::Read(std::string_view cell, const MissingWords& missing) const {
  std::optional<double> value;
  if (dates) {
    if (const std::optional<io::WrittenDate> date = io::ReadDate(cell))
      value = ValueOf(*date, *this);
  } else if (const std::optional<io::WrittenNumber> number = io::ReadNumber(cell)) {
    value = ValueOf(*number, *this);
  } else {
    value = ValueBeyond(cell, *this);
  }
  if (value) return missing.Has(*value) ? NAN : *value;
  if (missing.InValues(cell) ||
      (known != nullptr && std::ranges::count(known->other_word(), cell) > 0))
    return NAN;
  return std::nullopt;
}

bool CellForm::IsAmbiguous(std::string_view cell) const {
  if (dates) return !date_order && io::ReadDate(cell).value_or(io::WrittenDate()).ambiguous();
  return !decimal_mark && io::ReadNumber(cell).value_or(io::WrittenNumber()).ambiguous();
}

std::string CellForm::Explain(std::string_view cell, const std::string& column) const {
  const std::string what = fmt::format("\"{:.40}\" in the column \"{}\"", cell, column);
  if (dates) {
    const std::optional<io::WrittenDate> date = io::ReadDate(cell);
    if (!date) return what + " is no date";
    if (date_order) return what + " has its day and month in another order than the others";
    return what +
           " could have its day or its month first; say --dates day-first or --dates month-first "
           "(table_conf.date_order in a job)";
  }
  const std::optional<io::WrittenNumber> number = io::ReadNumber(cell);
  if (!number) return what + " is no number";
  if (number->ambiguous() && !decimal_mark) {
    return fmt::format(
        "{} could be {} or {}, as its mark may separate decimals or thousands; say --decimal point "
        "or --decimal comma (table_conf.decimal_mark in a job)",
        what, number->with_point, number->with_comma);
  }
  if (number->unit.empty() && most_fraction > 0 && !needs_unit)
    return what + " could be a percentage, as training's were, or a fraction; write it with %";
  return unit.empty() ? what + " has a unit, unlike the others"
                      : fmt::format("{} is not in \"{}\", as the others are", what, unit);
}

double MostFractionOf(const ColumnProto& feature) {
  return feature.unit() == "%" ? 2 * std::max(-feature.low(), feature.high()) / 100 : 0;
}

bool AreSameUnit(std::string_view a, std::string_view b) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 4> kCodes = {
      {{"$", "USD"}, {"US$", "USD"}, {"€", "EUR"}, {"£", "GBP"}}};
  const auto key = [&](std::string_view unit) {
    const auto* const code =
        std::ranges::find(kCodes, unit, [](const auto& pair) { return pair.first; });
    std::string folded = io::HeaderKey(code != kCodes.end() ? code->second : unit);
    // "years" is "year", but "ms" is not "m".
    if (folded.size() > 3 && folded.ends_with('s')) folded.pop_back();
    return folded;
  };
  return a == b || key(a) == key(b);
}

}  // namespace singa::data
