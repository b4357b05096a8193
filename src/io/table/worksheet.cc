#include "io/table/worksheet.h"

#include <algorithm>
#include <charconv>

#include "core/check.h"
#include "io/formats/delimited_text.h"
#include "io/limits.h"
#include "io/memory_budget.h"
#include "io/table/dates.h"

namespace singa::io {
namespace {

// Excel's own limits.
constexpr size_t kMostSheetRows = size_t{1} << 20;
constexpr size_t kMostSheetColumns = size_t{1} << 14;

size_t WholeNumberIn(std::string_view text, size_t otherwise) {
  std::from_chars(text.data(), text.data() + text.size(), otherwise);
  return otherwise;
}

/// Returns 0 for "A1", and 27 for "AB7".
size_t ColumnOf(std::string_view reference) {
  size_t column = 0;
  for (const char c : reference.substr(0, 4)) {
    if (c >= 'A' && c <= 'Z') column = 26 * column + (c - 'A' + 1);
  }
  return column - 1;
}

/// A spreadsheet keeps 15 digits, and saves the noise of binary fractions after them.
std::string Shown(double value, WorkbookParts::Shown shown, bool counts_from_1904) {
  constexpr double kLastDay = 2958465;
  if (shown == WorkbookParts::Shown::kPercent) return fmt::format("{:.15g}%", 100 * value);
  if (shown == WorkbookParts::Shown::kNumber || value < 0 || value > kLastDay)
    return fmt::format("{:.15g}", value);
  const int64_t seconds = std::llround(value * kSecondsPerDay);
  if (shown == WorkbookParts::Shown::kClock)
    return fmt::format("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
  const double days_to_1970 = counts_from_1904 ? 24107 : 25569;
  return FormatTime((value - days_to_1970) * kSecondsPerDay, value != std::floor(value));
}

}  // namespace

void WorksheetToCsv::Open(std::string_view name, const Attributes& attributes) {
  if (name == "c") {
    const std::string_view reference = attributes["r"];
    column_ = reference.empty() ? next_column_ : ColumnOf(reference);
    Require(column_ >= next_column_ && column_ < kMostSheetColumns,
            "{}:{}: it is damaged: its cells are out of order", source_, row_);
    next_column_ = column_ + 1;
    type_ = attributes["t"];
    style_ = WholeNumberIn(attributes["s"], 0);
    value_.clear();
    has_formula_ = has_range_ = false;
  } else if (name == "row") {
    const size_t number = WholeNumberIn(attributes["r"], rows_seen_ + 1);
    Require(number > rows_seen_ && number <= kMostSheetRows,
            "{}:{}: it is damaged: its rows are out of order", source_, row_);
    text_.append(number - row_, '\n');
    row_ = rows_seen_ = number;
    written_ = next_column_ = 0;
  }
  has_formula_ = has_formula_ || name == "f";
  in_phonetics_ = in_phonetics_ || name == "rPh";
  in_value_ = name == "v" || (name == "t" && !in_phonetics_);
}

void WorksheetToCsv::Text(std::string_view piece) {
  has_range_ = has_range_ || (has_formula_ && piece.find(':') != std::string_view::npos);
  if (!in_value_) return;
  Require(value_.size() < kMaxRowBytes, "{}:{}: this cell is too long", source_, row_);
  value_ += piece;
}

void WorksheetToCsv::Close(std::string_view name) {
  in_value_ = false;
  in_phonetics_ = in_phonetics_ && name != "rPh";
  if (name == "c") WriteCell();
}

void WorksheetToCsv::FailUncalculated(size_t row) const {
  Fail(
      "{}:{}: a formula here has never been calculated; open the file in a spreadsheet, and save "
      "it",
      source_, row);
}

/// The totals below a table need no results, as they are left out.
std::string WorksheetToCsv::Take() && {
  constexpr size_t kMostRowsOfTotals = 3;
  if (uncalculated_ > 0 && uncalculated_ + kMostRowsOfTotals <= rows_seen_)
    FailUncalculated(uncalculated_);
  return std::move(text_);
}

std::string WorksheetToCsv::CellText() const {
  if (value_.empty()) return {};
  if (type_ == "s") {
    const size_t index = WholeNumberIn(value_, SIZE_MAX);
    Require(index < parts_.strings.size(), "{}:{}: it is damaged: a text is lost", source_, row_);
    return parts_.strings[index];
  }
  if (type_ == "b") return value_ == "0" ? "FALSE" : "TRUE";
  const std::optional<double> number = ParseNumber(value_);
  if (!number || (!type_.empty() && type_ != "n")) return value_;
  const auto shown =
      style_ < parts_.styles.size() ? parts_.styles[style_] : WorkbookParts::Shown::kNumber;
  const bool whole = value_.find_first_of(".eE") == std::string::npos;
  return whole && shown == WorkbookParts::Shown::kNumber
             ? value_
             : Shown(*number, shown, parts_.counts_from_1904);
}

void WorksheetToCsv::WriteCell() {
  if (has_formula_ && value_.empty() && type_ != "str") {
    if (!has_range_) FailUncalculated(row_);
    if (uncalculated_ == 0) uncalculated_ = row_;
  }
  const std::string cell = CellText();
  if (cell.empty()) return;
  Reserve(source_, text_, text_.size() + column_ + 2 * cell.size() + 2);
  text_.append(column_ - std::exchange(written_, column_), ',');
  const bool quoted = cell.find_first_of(",\"") != std::string::npos;
  if (quoted) text_ += '"';
  for (const char c : cell) text_.append(c == '"' ? 2 : 1, c == '\n' || c == '\r' ? ' ' : c);
  if (quoted) text_ += '"';
}

}  // namespace singa::io
