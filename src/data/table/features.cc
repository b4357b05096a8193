#include "data/table/features.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <bit>
#include <complex>
#include <numbers>

#include "core/check.h"
#include "core/system/parallel.h"
#include "core/text.h"
#include "data/user_data.h"
#include "io/formats/delimited_text.h"
#include "io/table/dates.h"

namespace singa::data {
namespace {

constexpr double kDaysPerYear = 365.2425;

/// A value's share of the intervals grows only with the root of its count, so that a column of
/// mostly zeros still has most of them for its other values.
void FitKnots(std::span<const double> values, const std::vector<bool>& trained, int bins,
              ColumnProto& feature) {
  constexpr size_t kSampled = 20000;
  std::vector<float> sorted;
  const auto add = [&](double value) {
    sorted.push_back(static_cast<float>((value - feature.mean()) / feature.std()));
  };
  for (size_t row = 0; row < values.size(); row += 1 + values.size() / kSampled) {
    if (trained[row] && !std::isnan(values[row])) add(values[row]);
  }
  add(feature.low());
  add(feature.high());
  std::ranges::sort(sorted);
  std::vector<std::pair<float, double>> reached;  // Each value, with the weight of those below it.
  double weight = 0;
  for (auto first = sorted.begin(); first != sorted.end();) {
    const auto end = std::upper_bound(first, sorted.end(), *first);
    reached.emplace_back(*first, weight);
    weight += std::sqrt(static_cast<double>(end - first));
    first = end;
  }
  if (reached.size() <= 2) return;
  const double interval = std::ssize(reached) <= bins + 1 ? 0 : reached.back().second / bins;
  for (double next = 0; const auto& [value, below] : reached) {
    if ((below < next || feature.knot_size() == bins) && value != reached.back().first) continue;
    feature.add_knot(value);
    next = interval > 0 ? (std::floor(below / interval) + 1) * interval : 0;
  }
}

ColumnProto FitValues(const Column& column, const std::vector<bool>& trained,
                      const TableProto& conf) {
  ColumnProto feature = FitNumbers(column, trained);
  if (conf.embedded() && conf.bins() > 0 && feature.has_low())
    FitKnots(column.values, trained, conf.bins(), feature);
  return feature;
}

/// A part of the calendar is used only if the dates go through it more than once, as it would
/// otherwise be a second trend that breaks off. A forecast has its window for a trend.
std::vector<ColumnProto> FitDates(const Column& column, const std::vector<bool>& trained,
                                  const TableProto& conf) {
  const ColumnProto times = FitNumbers(column, trained);
  const double days = column.has_days ? (times.high() - times.low()) / io::kSecondsPerDay : 0;
  const bool monthly = std::ranges::all_of(column.values, [](double time) {
    const auto starts_month = [](double at) {
      return PartOfTime(at, ColumnProto::kDayOfMonth) == 1;
    };
    return std::isnan(time) || starts_month(time) || starts_month(time + io::kSecondsPerDay);
  });
  const std::array<std::pair<ColumnProto::DatePart, bool>, 7> parts = {
      {{ColumnProto::kTrend, !conf.has_forecast()},
       {ColumnProto::kWeekday, days >= 13 && !monthly},
       {ColumnProto::kDayOfMonth, days >= 4 * 31 && !monthly},
       {ColumnProto::kMonth, days >= 1.2 * kDaysPerYear},
       {ColumnProto::kYearSine, days >= 1.2 * kDaysPerYear},
       {ColumnProto::kYearCosine, days >= 1.2 * kDaysPerYear},
       {ColumnProto::kTimeOfDay, days > 1}}};

  std::vector<ColumnProto> features;
  Column derived{column.name, Column::Kind::kNumbers, column.values};
  for (const auto& [own, used] : parts) {
    const ColumnProto::DatePart part = own;
    if (!used) continue;
    std::ranges::transform(column.values, derived.values.begin(),
                           [&](double time) { return PartOfTime(time, part); });
    const bool smooth = part == ColumnProto::kYearSine || part == ColumnProto::kYearCosine;
    ColumnProto feature = smooth || part == ColumnProto::kWeekday
                              ? FitNumbers(derived, trained)
                              : FitValues(derived, trained, conf);
    if (part != ColumnProto::kTrend && feature.low() == feature.high()) continue;
    feature.MergeFrom(column.form);
    feature.set_part(part);
    feature.set_may_be_missing(times.may_be_missing());
    features.push_back(std::move(feature));
  }
  return features;
}

/// "NA" is also North America and Namibia, where the other categories are such codes.
bool IsNaACategory(const Column& column, const TableProto& conf) {
  const auto is_word = [](const std::string& word) { return !io::ParseNumber(word); };
  const auto is_na = [](const CountedName& each) { return each.name == "NA" || each.name == "na"; };
  std::vector<CountedName> names = column.names.Counted();
  if (std::ranges::any_of(conf.missing(), is_word) || std::ranges::none_of(names, is_na))
    return false;
  const MissingWords missing(conf);
  std::erase_if(names, [&](const CountedName& each) { return missing.InNames(each.name); });
  names = MergeSpellings(names);
  const bool pairs =
      std::ranges::any_of(names, [](const CountedName& each) { return each.name.size() == 2; });
  names.push_back({"NA"});
  return pairs && AreLetterCodes(names);
}

/// Returns the names that the trained rows have, without those that are missing.
std::vector<CountedName> TrainedNamesOf(const Column& column, const std::vector<bool>& trained,
                                        const TableProto& conf, ColumnProto& feature) {
  const MissingWords missing(conf);
  const bool keeps_na = IsNaACategory(column, conf);
  std::vector<CountedName> names(column.names.size());
  int64_t unnamed = 0;
  for (size_t row = 0; row < column.values.size(); ++row) {
    if (!trained[row]) continue;
    ++(std::isnan(column.values[row]) ? unnamed
                                      : names[static_cast<size_t>(column.values[row])].count);
  }
  for (size_t i = 0; i < names.size(); ++i) {
    names[i].name = column.names[i];
    if (keeps_na && (names[i].name == "NA" || names[i].name == "na")) continue;
    if (missing.InNames(names[i].name)) unnamed += std::exchange(names[i].count, 0);
  }
  std::erase_if(names, [](const CountedName& each) { return each.count == 0; });
  feature.set_name(column.name);
  feature.set_may_be_missing(unnamed > 0);
  return names;
}

/// Rare categories share one embedding, which training thereby learns for those that it has not
/// seen.
void DropRareNames(std::vector<CountedName>& names, ColumnProto& feature) {
  constexpr size_t kMostEmbedded = 200000;
  int64_t fewest = 2;
  const auto is_common = [&](const CountedName& each) { return each.count >= fewest; };
  while (std::cmp_greater(std::ranges::count_if(names, is_common), kMostEmbedded)) fewest *= 2;
  if (std::erase_if(names, std::not_fn(is_common)) > 0) feature.set_has_rare(true);
}

ColumnProto FitCategories(const Column& column, const std::vector<bool>& trained,
                          const TableProto& conf, const std::string& source) {
  constexpr size_t kMostWithoutEmbedding = 32;
  constexpr size_t kMostOneHot = 10000;
  ColumnProto feature;
  std::vector<CountedName> names = MergeSpellings(TrainedNamesOf(column, trained, conf, feature));
  if (conf.embedded() && names.size() > kMostWithoutEmbedding) {
    feature.set_as_id(true);
    DropRareNames(names, feature);
  }
  Require(conf.embedded() || names.size() <= kMostOneHot,
          "{}: the column \"{}\" has {} categories, and without a kColumnEmbedding the most is {}; "
          "leave it out with --ignore (table_conf.ignore in a job)",
          source, column.name, names.size(), kMostOneHot);
  for (const CountedName& each : names) feature.add_category(std::string(each.name));
  // A column that training has never seen filled has one category that no cell is in.
  if (names.empty()) feature.add_category("");
  return feature;
}

ColumnProto FitWords(const Column& column, const std::vector<bool>& trained,
                     const TableProto& conf) {
  constexpr size_t kBytesPerBucket = 16;
  ColumnProto feature;
  size_t bytes = 0;
  for (const auto& [name, count] : TrainedNamesOf(column, trained, conf, feature))
    bytes += name.size() * count;
  feature.set_word_buckets(static_cast<int32_t>(
      std::bit_ceil(std::clamp<size_t>(bytes / kBytesPerBucket, 1024, 16384))));
  return feature;
}

double MonthOf(unsigned month, unsigned day) { return month + (day - 1) / 31.0; }

}  // namespace

ColumnProto FitNumbers(const Column& column, const std::vector<bool>& trained) {
  ColumnProto feature = column.form;
  feature.set_name(column.name);
  double count = 0;
  double sum = 0;
  double low = INFINITY;
  double high = -INFINITY;
  bool gaps = false;
  for (size_t row = 0; row < column.values.size(); ++row) {
    const double value = column.values[row];
    gaps = gaps || (trained[row] && std::isnan(value));
    if (!trained[row] || std::isnan(value)) continue;
    ++count;
    sum += value;
    low = std::min(low, value);
    high = std::max(high, value);
  }
  feature.set_may_be_missing(gaps);
  if (count == 0) return feature;
  const double mean = std::clamp(sum / count, low, high);
  double squares = 0;
  for (size_t row = 0; row < column.values.size(); ++row) {
    const double distance = column.values[row] - mean;
    if (trained[row] && !std::isnan(distance)) squares += distance * distance;
  }
  feature.set_mean(mean);
  if (squares > 0) feature.set_std(std::sqrt(squares / count));
  feature.set_low(low);
  feature.set_high(high);
  return feature;
}

void FitFeatures(TypedTable& table, std::span<const std::string> names,
                 const std::vector<bool>& trained, LayerProto& input) {
  TableProto& conf = *input.mutable_table_conf();
  std::vector<std::vector<ColumnProto>> features(names.size());
  ParallelFor(std::ssize(names), ThreadsOf(input.store_conf()), [&](int64_t i) {
    Column& column = table[names[i]];
    if (column.kind == Column::Kind::kDates) {
      features[i] = FitDates(column, trained, conf);
    } else if (!column.has_names()) {
      features[i] = {FitValues(column, trained, conf)};
    } else if (Lists(conf.text(), names[i])) {
      features[i] = {FitWords(column, trained, conf)};
    } else {
      features[i] = {FitCategories(column, trained, conf, table.source())};
    }
  });
  for (size_t i = 0; i < names.size(); ++i) {
    for (ColumnProto& feature : features[i]) {
      feature.set_name(names[i]);
      *conf.add_feature() = std::move(feature);
    }
  }
}

bool AreLetterCodes(std::span<const CountedName> names) {
  constexpr size_t kMostAnswers = 3;  // Among more names, "NO" is Norway.
  return std::ranges::all_of(names, [&](const CountedName& each) {
    const std::string_view name = each.name;
    const auto are_from = [&](char first, char last) {
      return std::ranges::all_of(name, [&](char c) { return c >= first && c <= last; });
    };
    const std::optional<int> truth = TruthOf(name);
    return name.size() > 1 && (are_from('A', 'Z') || (name.size() == 2 && are_from('a', 'z'))) &&
           (!truth || (name.size() == 2 && names.size() > kMostAnswers));
  });
}

double PartOfTime(double time, ColumnProto::DatePart part) {
  if (std::isnan(time) || part == ColumnProto::kTrend) return time;
  const std::chrono::sys_days day = io::DayOf(time);
  if (part == ColumnProto::kTimeOfDay) return (time - io::TimeOf(day)) / 3600;
  if (part == ColumnProto::kWeekday) return std::chrono::weekday(day).iso_encoding() - 1;
  const std::chrono::year_month_day date(day);
  const unsigned day_of_month{date.day()};
  if (part == ColumnProto::kDayOfMonth) return day_of_month;
  if (part == ColumnProto::kMonth) return MonthOf(unsigned{date.month()}, day_of_month);
  static const auto circle = [] {
    std::array<std::array<std::complex<double>, 31>, 12> days;
    for (unsigned i = 0; i < 12 * 31; ++i)
      days[i / 31][i % 31] =
          std::polar(1.0, 2 * std::numbers::pi * (MonthOf(i / 31 + 1, i % 31 + 1) - 1) / 12);
    return days;
  }();
  const std::complex<double> place = circle.at(unsigned{date.month()} - 1).at(day_of_month - 1);
  return part == ColumnProto::kYearSine ? place.imag() : place.real();
}

std::string DescribeFeatures(std::span<const ColumnProto* const> features) {
  constexpr std::array<std::string_view, 8> kParts = {
      "", "trend", "weekday", "day of the month", "month", "", "", "time of day"};
  const ColumnProto& first = *features.front();
  if (first.has_word_buckets())
    return fmt::format("free text, whose words are counted in {} values", first.word_buckets());
  if (first.has_part()) {
    std::vector<std::string_view> parts;
    for (const ColumnProto* feature : features) parts.push_back(kParts[feature->part()]);
    std::erase(parts, "");
    return fmt::format("dates or times, as {}", fmt::join(parts, ", "));
  }
  if (first.category().empty())
    return fmt::format("numbers{}, {:.4g} +- {:.4g}", first.has_unit() ? " in " + first.unit() : "",
                       first.mean(), first.std());
  if (first.category(0).empty()) return first.has_rare() ? "only rare categories" : "empty";
  const std::vector<std::string> names(first.category().begin(), first.category().end());
  return fmt::format("{} categor{} ({}){}", names.size(), names.size() == 1 ? "y" : "ies",
                     ListSome(names, 4), first.has_rare() ? ", besides rare ones" : "");
}

}  // namespace singa::data
