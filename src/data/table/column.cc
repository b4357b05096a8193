#include "data/table/column.h"

#include <algorithm>
#include <array>
#include <set>

#include "core/check.h"
#include "core/system/parallel.h"
#include "data/dataset.h"
#include "data/table/census.h"
#include "data/table/row_layout.h"
#include "data/user_data.h"
#include "io/formats/delimited_text.h"
#include "io/memory_budget.h"
#include "io/table/cell_text.h"
#include "io/table/dates.h"

namespace singa::data {
namespace {

/// Up to so many different numbers beside some words are all categories, as "1", "2" and "3+" are.
constexpr size_t kFewValues = 20;

/// It counts up to one more than kFewValues.
size_t CountFewValues(std::span<const double> values) {
  std::set<double> distinct;
  for (size_t row = 0; row < values.size() && distinct.size() <= kFewValues; ++row) {
    if (!std::isnan(values[row])) distinct.insert(values[row]);
  }
  return distinct.size();
}

template <typename Choice>
std::optional<Choice> ChoiceOfMost(int64_t firsts, Choice first, int64_t seconds, Choice second) {
  if (firsts == seconds) return std::nullopt;
  return firsts > seconds ? first : second;
}

/// A bare number beside one with such a unit is in another scale.
bool IsScale(const std::string& unit) {
  constexpr std::array<std::string_view, 9> kScales = {"%",  "‰",  "k",   "m",      "b",
                                                       "mn", "bn", "mio", "million"};
  return std::ranges::count(kScales, io::HeaderKey(unit)) > 0;
}

/// Reads one column in two steps, between which all columns share what they have shown.
class ColumnReader {
 public:
  ColumnReader(io::Table& table, const ColumnRequest& request, const TableProto& conf,
               const MissingWords& missing)
      : table_(table),
        cells_(table.columns[request.index]),
        typed_(request.index < table.typed.size() && table.typed[request.index]),
        known_(request.known),
        conf_(conf),
        missing_(missing),
        column_{request.name} {
    column_.values.resize(table.rows());
    const bool dates = known_ != nullptr && known_->has_part();
    if (request.as_names || (known_ != nullptr && !dates && !IsNumber(*known_))) {
      ReadNames();
    } else if (dates) {
      dates_ = std::make_unique<DateCensus>(cells_, missing_);
    } else {
      Survey();
    }
  }

  void AddTo(Conventions& conventions) const {
    if (numbers_) {
      conventions.point += numbers_->point;
      conventions.comma += numbers_->comma;
    } else if (dates_) {
      conventions.day_first += dates_->day_first;
      conventions.month_first += dates_->month_first;
    }
  }

  Column Finish(const Conventions& conventions) && {
    if (!finished_) ReadValues(dates_ ? DateForm(conventions) : NumberForm(conventions));
    return std::move(column_);
  }

 private:
  void Free() {
    io::Cells none;
    std::swap(cells_, none);
    finished_ = true;
  }

  void ReadNames() {
    column_.kind = Column::Kind::kNames;
    column_.faults.clear();
    column_.form.Clear();
    for (size_t row = 0; const std::string_view cell : cells_)
      column_.values[row++] = cell.empty() ? NAN : static_cast<double>(column_.names.Add(cell));
    Free();
  }

  void Survey() {
    numbers_ = std::make_unique<NumberCensus>(cells_, missing_, known_ == nullptr, column_.values);
    const NumberCensus& census = *numbers_;
    if (known_ == nullptr && (!HoldsNumbers() || MayBeCompactDates())) {
      dates_ = std::make_unique<DateCensus>(cells_, missing_);
      if (dates_->dates > dates_->others &&
          (census.numbers <= census.others || dates_->others == 0)) {
        numbers_.reset();
        return;
      }
      dates_.reset();
      if (!HoldsNumbers()) {
        numbers_.reset();
        ReadNames();
        return;
      }
    }
    // Most columns are plain, and the values that the census has written are then right.
    if (census.others > 0 || census.comma > 0 || !census.units.empty() ||
        (census.ambiguous > 0 && census.point == 0 && !typed_) || MayHoldFractions())
      return;
    column_.kind = Column::Kind::kNumbers;
    if (census.point + census.ambiguous > 0) column_.form.set_decimal_mark(TableProto::kPoint);
    Free();
  }

  bool HoldsNumbers() const {
    const NumberCensus& census = *numbers_;
    if (census.numbers == 0 ||
        (census.has_codes && census.point + census.comma + census.ambiguous == 0))
      return false;
    return census.numbers > census.others ||
           (census.other_words.size() <= NumberCensus::kMostOtherWords &&
            CountFewValues(column_.values) > kFewValues);
  }

  /// pandas reads a spreadsheet's 57% as 0.57.
  bool MayHoldFractions() const {
    const double most = known_ != nullptr ? MostFractionOf(*known_) : 0;
    return most > 0 && std::ranges::none_of(column_.values,
                                            [&](double value) { return std::fabs(value) > most; });
  }

  /// Such as 20250304.
  bool MayBeCompactDates() const {
    return std::ranges::all_of(column_.values, [](double value) {
      return std::isnan(value) || (value >= 19000101 && value <= 21001231);
    });
  }

  CellForm DateForm(const Conventions& all) {
    const auto order = [](int64_t day_first, int64_t month_first) {
      return ChoiceOfMost(day_first, TableProto::kDayFirst, month_first, TableProto::kMonthFirst);
    };
    CellForm form{.dates = true,
                  .date_order = order(dates_->day_first, dates_->month_first),
                  .known = known_};
    if (!form.date_order && conf_.has_date_order()) form.date_order = conf_.date_order();
    if (!form.date_order) form.date_order = order(all.day_first, all.month_first);
    if (!form.date_order && known_ != nullptr && known_->has_date_order())
      form.date_order = known_->date_order();
    if (form.date_order && dates_->ambiguous + dates_->day_first + dates_->month_first > 0)
      column_.form.set_date_order(*form.date_order);
    column_.kind = Column::Kind::kDates;
    column_.has_days = dates_->has_days;
    return form;
  }

  /// The two readings differ a thousandfold, so training's range mostly fits just one.
  std::optional<TableProto::DecimalMark> MarkByTraining() const {
    const auto fits = [&](double value) {
      const double most = std::max(std::fabs(known_->low()), std::fabs(known_->high()));
      return int64_t{std::fabs(value) <= 10 * most && std::fabs(value) >= most / 100};
    };
    const io::WrittenNumber& number = numbers_->first_ambiguous;
    return ChoiceOfMost(fits(number.with_point), TableProto::kPoint, fits(number.with_comma),
                        TableProto::kComma);
  }

  CellForm NumberForm(const Conventions& all) {
    const NumberCensus& census = *numbers_;
    const auto mark = [](int64_t points, int64_t commas) {
      return ChoiceOfMost(points, TableProto::kPoint, commas, TableProto::kComma);
    };
    CellForm form{.decimal_mark = mark(census.point, census.comma), .known = known_};
    if (typed_) form.decimal_mark = TableProto::kPoint;
    if (!form.decimal_mark && conf_.has_decimal_mark()) form.decimal_mark = conf_.decimal_mark();
    if (!form.decimal_mark) form.decimal_mark = mark(all.point, all.comma);
    const std::optional customary = census.CustomaryMark(table_.separator);
    // A new file is doubted only if it is not written as training's was.
    if (!form.decimal_mark && known_ != nullptr && known_->has_decimal_mark() &&
        customary != known_->decimal_mark() && census.ambiguous > 0)
      form.decimal_mark = MarkByTraining();
    if (!form.decimal_mark) form.decimal_mark = customary;
    form.unit = known_ != nullptr ? known_->unit() : census.CommonUnit();
    form.needs_unit = IsScale(form.unit) && !census.units.empty();
    if (MayHoldFractions()) form.most_fraction = MostFractionOf(*known_);
    if (!form.unit.empty()) column_.form.set_unit(form.unit);
    if (form.decimal_mark && census.ambiguous + census.point + census.comma > 0)
      column_.form.set_decimal_mark(*form.decimal_mark);
    column_.kind = Column::Kind::kNumbers;
    return form;
  }

  void ReadValues(const CellForm& form) {
    for (size_t row = 0; const std::string_view cell : cells_) {
      const std::optional<double> value = form.Read(cell, missing_);
      if (!value) column_.faults.push_back({table_.lines[row], form.Explain(cell, column_.name)});
      if (!value && column_.problem.empty() && form.IsAmbiguous(cell))
        column_.problem = Describe(column_.faults.back());
      if (value && form.dates && conf_.has_forecast()) NoteZone(cell, table_.lines[row]);
      column_.values[row++] = value.value_or(NAN);
    }
    if (column_.problem.empty() && !column_.faults.empty()) JudgeFaults(form);
    if (!finished_) Free();
  }

  void NoteZone(std::string_view cell, int64_t line) {
    const std::string_view zone = io::OffsetIn(cell);
    if (zone != column_.ZoneAt(line)) column_.zones.emplace(line, zone);
  }

  std::string Describe(const Column::Fault& fault) const {
    return fmt::format("{}:{}: {}", table_.source(), fault.line, fault.reason);
  }

  /// As are "AB 2301" among plain numbers, and seats such as "12A" and "12B".
  bool AreCodes() const {
    const NumberCensus& census = *numbers_;
    const auto is_letter = [](const auto& unit) {
      return unit.first.size() == 1 && unit.first[0] >= 'A' && unit.first[0] <= 'Z';
    };
    const auto is_scale = [](const auto& unit) { return IsScale(unit.first); };
    const auto starts_with_letter = [](const auto& word) {
      return (word.first[0] | 0x20) >= 'a' && (word.first[0] | 0x20) <= 'z';
    };
    if (census.point + census.comma + census.ambiguous > 0) return false;
    if (census.other_words.size() > NumberCensus::kMostOtherWords)
      return std::ranges::any_of(census.other_words, starts_with_letter);
    return !census.units.empty() && std::ranges::all_of(census.units, is_letter) &&
           !std::ranges::all_of(census.units, is_scale);
  }

  void JudgeFaults(const CellForm& form) {
    constexpr size_t kRowsForEachFault = 50;
    const size_t faults = column_.faults.size();
    const bool few = faults == 1 || faults * kRowsForEachFault <= table_.rows();
    if (known_ == nullptr && dates_ && !few && dates_->day_first * dates_->month_first == 0 &&
        CountFewValues(column_.values) <= kFewValues) {
      ReadNames();
      return;
    }
    if (known_ == nullptr && numbers_) {
      const size_t values = CountFewValues(column_.values);
      if ((faults > 1 && values <= kFewValues && 3 * values <= table_.rows() - faults) ||
          (!few && AreCodes())) {
        ReadNames();
        return;
      }
      if (numbers_->other_words.size() <= NumberCensus::kMostOtherWords) {
        int64_t worded = 0;
        for (const auto& [word, count] : numbers_->other_words) {
          if (form.Read(word, missing_)) continue;
          worded += count;
          if (count > 1) column_.form.add_other_word(word);
        }
        if (std::cmp_equal(faults, worded) && !column_.form.other_word().empty()) return;
      }
    }
    if (few) return;
    std::vector<std::string> lines;
    lines.reserve(faults);
    for (const Column::Fault& fault : column_.faults) lines.push_back(Describe(fault));
    column_.problem = fmt::format(
        "{} cells of \"{}\" cannot be read; repair them, take the column for categories with "
        "--categorical (table_conf.categorical in a job), or leave it out with --ignore "
        "(table_conf.ignore in a job){}",
        faults, column_.name, ListFaults(lines));
  }

  const io::Table& table_;
  io::Cells& cells_;
  const bool typed_;
  const ColumnProto* known_;
  const TableProto& conf_;
  const MissingWords& missing_;
  Column column_;
  std::unique_ptr<NumberCensus> numbers_;
  std::unique_ptr<DateCensus> dates_;
  bool finished_ = false;
};

uint64_t HashOfValue(double value, uint64_t seed) {
  value += 0.0;  // The sum turns -0 into 0.
  return HashOf(std::as_bytes(std::span(&value, std::isnan(value) ? 0 : 1)), seed);
}

}  // namespace

std::string_view Column::ZoneAt(int64_t line) const {
  const auto next = zones.upper_bound(line);
  return next == zones.begin() ? std::string_view() : std::prev(next)->second;
}

void Column::ConvertToNames() {
  if (has_names()) return;
  for (double& value : values) {
    if (std::isnan(value)) continue;
    value = static_cast<double>(names.Add(
        kind == Kind::kDates ? io::FormatTime(value, std::fmod(value, io::kSecondsPerDay) != 0)
                             : fmt::format("{}", value)));
  }
  kind = Kind::kNames;
  form.Clear();
  faults.clear();
  problem.clear();
}

void Column::AddToHashes(const MissingWords& missing, std::span<uint64_t> hashes,
                         int threads) const {
  constexpr size_t kRowsInAPart = 1 << 16;
  std::vector<std::optional<double>> numbers(names.size());
  NameList keys;
  std::vector<size_t> key_of(names.size());
  for (size_t i = 0; i < names.size(); ++i) {
    if (names[i].size() <= io::kExactDigits) numbers[i] = io::ParseNumber(names[i]);
    key_of[i] = keys.Add(missing.InNames(names[i]) ? "" : NameKey(names[i]));
  }
  const auto hash = [&](double value, uint64_t seed) {
    if (!has_names() || std::isnan(value)) return HashOfValue(value, seed);
    const auto i = static_cast<size_t>(value);
    const std::string_view key = keys[key_of[i]];
    return numbers[i] ? HashOfValue(*numbers[i], seed)
                      : HashOf(std::as_bytes(std::span(key)), seed);
  };
  ParallelFor(static_cast<int64_t>(values.size() / kRowsInAPart) + 1, threads, [&](int64_t part) {
    const size_t first = part * kRowsInAPart;
    for (size_t row = first; row < std::min(first + kRowsInAPart, values.size()); ++row)
      hashes[row] = hash(values[row], hashes[row]);
  });
}

std::vector<Column> ReadColumns(io::Table& table, std::span<const ColumnRequest> requests,
                                const TableProto& conf, Conventions& conventions, int threads) {
  constexpr size_t kCellsWorthAThread = 1 << 16;
  if (table.rows() * requests.size() < kCellsWorthAThread) threads = 1;
  size_t growth = 0;
  for (const ColumnRequest& request : requests) {
    const size_t bytes = table.rows() * sizeof(double);
    growth += bytes - std::min(bytes, table.columns[request.index].bytes());
  }
  io::RequireMemory(table.source(), growth);
  const MissingWords missing(conf);
  std::vector<std::unique_ptr<ColumnReader>> readers(requests.size());
  ParallelFor(std::ssize(requests), threads, [&](int64_t i) {
    readers[i] = std::make_unique<ColumnReader>(table, requests[i], conf, missing);
  });
  for (const std::unique_ptr<ColumnReader>& reader : readers) reader->AddTo(conventions);
  std::vector<Column> columns(requests.size());
  ParallelFor(std::ssize(requests), threads,
              [&](int64_t i) { columns[i] = std::move(*readers[i]).Finish(conventions); });
  return columns;
}

bool LooksNumeric(const io::Cells& cells) {
  constexpr int64_t kLookedAt = 2000;
  int64_t lead = 0;
  int64_t seen = 0;
  for (const std::string_view cell : cells) {
    if (io::IsMissingNumber(cell)) continue;
    lead += io::ReadNumber(cell) ? 1 : -1;
    if (++seen == kLookedAt) break;
  }
  return lead > 0 || seen == 0;
}

}  // namespace singa::data
