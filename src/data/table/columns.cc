#include "data/table/columns.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <set>
#include <tuple>

#include "core/check.h"
#include "data/text/words.h"
#include "data/user_data.h"

namespace singa::data {
namespace {

/// From how many deviations on a column's numbers are worth a notice: most of them, or any one.
constexpr float kFarForMost = 4;
constexpr float kFarForOne = 12;

/// As "1,234.5", "12 %" or "$3" do, and a date or a name with a number does not.
bool LooksLikeNumber(std::string_view cell) {
  if (cell.starts_with('-') || cell.starts_with('+')) cell.remove_prefix(1);
  return cell.find_first_of("0123456789") != std::string_view::npos &&
         cell.find_first_not_of("0123456789.,' %$€£\xC2\xA0") == std::string_view::npos;
}

int64_t WidthOfColumn(const ColumnProto& column) {
  return std::max({1, column.category_size(), column.word_buckets()});
}

}  // namespace

bool LooksNumeric(const io::Table& table, size_t column) {
  int64_t lead = 0;
  bool any = false;
  for (const io::Record& row : table.rows) {
    const std::string& cell = row.cells[column];
    if (io::IsMissing(cell)) continue;
    any = true;
    lead += table.NumberIn(cell) || LooksLikeNumber(cell) ? 1 : -1;
  }
  return lead > 0 || !any;
}

ColumnProto FitColumn(const io::Table& table, size_t column,
                      std::span<const io::Record* const> rows, bool categorical) {
  constexpr size_t kMostCategories = 10000;
  ColumnProto fit;
  fit.set_name(table.columns[column]);
  std::set<std::string_view> categories;
  std::vector<double> numbers;
  bool any_cell = false;
  for (const io::Record* row : rows) {
    const std::string& cell = row->cells[column];
    if (io::IsMissing(cell)) continue;
    if (categorical) {
      categories.insert(cell);
    } else {
      any_cell = true;
      if (const std::optional<double> number = table.NumberIn(cell)) numbers.push_back(*number);
    }
  }
  Require(categories.size() <= kMostCategories,
          "{}: the column \"{}\" has {} categories, and the most is {}; list it under "
          "table_conf.ignore",
          table.source, fit.name(), categories.size(), kMostCategories);
  for (const std::string_view category : categories) fit.add_category(std::string(category));
  // A column that training has never seen filled has one category that no cell is in.
  if (categories.empty() && !any_cell) fit.add_category("");
  if (numbers.empty()) return fit;

  const auto count = static_cast<double>(numbers.size());
  double mean = 0;
  for (const double number : numbers) mean += number / count;
  double variance = 0;
  for (const double number : numbers) variance += (number - mean) * (number - mean) / count;
  const bool constant = std::ranges::count(numbers, numbers.front()) == std::ssize(numbers);
  fit.set_mean(constant ? numbers.front() : mean);
  if (!constant && variance > 0) fit.set_std(std::sqrt(variance));
  return fit;
}

ColumnProto FitText(const io::Table& table, size_t column,
                    std::span<const io::Record* const> rows) {
  constexpr size_t kBytesPerBucket = 16;
  size_t bytes = 0;
  for (const io::Record* row : rows) bytes += row->cells[column].size();
  ColumnProto fit;
  fit.set_name(table.columns[column]);
  fit.set_word_buckets(static_cast<int32_t>(
      std::bit_ceil(std::clamp<size_t>(bytes / kBytesPerBucket, 1024, 16384))));
  return fit;
}

RowEncoder::RowEncoder(const Columns& columns, const io::Table& table)
    : columns_(columns), table_(table) {
  for (const ColumnProto& column : columns) {
    Place& place = places_.emplace_back(table.IndexOf(column.name()));
    for (int i = 0; i < column.category_size(); ++i)
      place.categories.emplace(column.category(i), i);
  }
}

int64_t RowEncoder::WidthOf(const Columns& columns) {
  int64_t width = 0;
  for (const ColumnProto& column : columns) width += WidthOfColumn(column);
  return width;
}

void RowEncoder::Encode(const io::Record& row, std::vector<float>& values) {
  for (int i = 0; i < columns_.size(); ++i) {
    const ColumnProto& column = columns_[i];
    Place& place = places_[i];
    const std::string& cell = row.cells[place.cell];
    const size_t first = values.size();
    values.resize(first + WidthOfColumn(column));
    if (io::IsMissing(cell)) continue;
    if (column.has_word_buckets()) {
      CountInBuckets(cell, std::span(values).subspan(first));
      continue;
    }
    if (column.category_size() > 0) {
      const auto found = place.categories.find(cell);
      if (found != place.categories.end()) values[first + found->second] = 1;
      if (found == place.categories.end() && place.unseen++ == 0) place.example = cell;
      continue;
    }
    values[first] =
        static_cast<float>((table_.NumberIn(cell).value_or(NAN) - column.mean()) / column.std());
    const float distance = std::fabs(values[first]);
    ++place.numbers;
    place.far += distance > kFarForMost ? 1 : 0;
    if (distance > place.furthest)
      std::tie(place.furthest, place.example) = std::pair(distance, cell);
    if (!std::isfinite(values[first]))
      faults_.push_back(fmt::format("{}: \"{:.40}\" in the column \"{}\"", table_.Locate(row), cell,
                                    column.name()));
  }
}

void RowEncoder::RequireNumbers() const {
  Require(faults_.empty(),
          "{} cell{} not a plain number with a decimal {}, as in the rest of its column; repair "
          "{}, or list the column under "
          "table_conf.categorical or ignore{}",
          faults_.size(), faults_.size() == 1 ? " is" : "s are",
          table_.decimal_comma ? "comma" : "point", faults_.size() == 1 ? "it" : "them",
          ListFaults(faults_));
}

std::vector<std::string> RowEncoder::Notices() const {
  std::vector<std::string> notices;
  for (int i = 0; i < columns_.size(); ++i) {
    if (places_[i].furthest > kFarForOne || 2 * places_[i].far > places_[i].numbers) {
      notices.push_back(
          fmt::format("{}: \"{}\" has numbers far from training's {:.4g} +- {:.4g}, such as "
                      "\"{:.40}\"; look for "
                      "another unit, a separator of thousands, or a row of totals",
                      table_.source, columns_[i].name(), columns_[i].mean(), columns_[i].std(),
                      places_[i].example));
    }
    if (places_[i].unseen == 0) continue;
    notices.push_back(
        fmt::format("{}: in {} row{}, \"{}\" has a category that training has not seen, such as "
                    "\"{:.40}\", which counts as missing",
                    table_.source, places_[i].unseen, places_[i].unseen == 1 ? "" : "s",
                    columns_[i].name(), places_[i].example));
  }
  return notices;
}

}  // namespace singa::data
