#include "data/table/series.h"

#include <algorithm>
#include <unordered_map>

#include "core/check.h"
#include "data/table/time_grid.h"

namespace singa::data {
namespace {

/// Returns the rows of each series that have a time and a value, by their times.
std::vector<std::vector<size_t>> RowsOfSeries(TypedTable& table, const TableProto& conf) {
  std::vector<uint64_t> keys(table.rows());
  for (const std::string& name : conf.forecast().series())
    table[name].AddToHashes(MissingWords(conf), keys);
  const std::vector<double>& times = table[conf.time()].values;
  const std::vector<double>& values = table[conf.target(0)].values;
  std::unordered_map<uint64_t, size_t> places;
  std::vector<std::vector<size_t>> series;
  for (size_t row = 0; row < table.rows(); ++row) {
    if (std::isnan(values[row])) continue;
    Require(!std::isnan(times[row]), "{}:{}: this row has a value, and no \"{}\"", table.source(),
            table.cells().lines[row], conf.time());
    const auto [place, added] = places.try_emplace(keys[row], series.size());
    (added ? series.emplace_back() : series[place->second]).push_back(row);
  }
  Require(!series.empty(), "{}: no row has a value of \"{}\"", table.source(), conf.target(0));
  for (std::vector<size_t>& rows : series)
    std::ranges::sort(rows, {}, [&](size_t row) { return std::pair(times[row], row); });
  return series;
}

Series PutOnSteps(TypedTable& table, std::span<const size_t> rows, const TableProto& conf,
                  int64_t& steps_left) {
  const ForecastProto& forecast = conf.forecast();
  const std::vector<double>& times = table[conf.time()].values;
  const std::vector<double>& values = table[conf.target(0)].values;
  const std::vector<int64_t>& lines = table.cells().lines;
  Series series;
  for (const std::string& name : forecast.series())
    series.key.emplace_back(table[name].NameAt(rows.front()));
  const auto add = [&](size_t row, double time) {
    series.rows.push_back(row);
    series.values.push_back(values[row]);
    series.times.push_back(time);
  };
  add(rows.front(), times[rows.front()]);
  for (const size_t row : rows.subspan(1)) {
    const size_t before = series.rows.back();
    const int64_t steps = StepsBetween(times[before], times[row], forecast);
    // When the clocks go back, an hour comes twice.
    const Column& time = table[conf.time()];
    if (steps == 0 && time.ZoneAt(lines[row]) != time.ZoneAt(lines[before])) continue;
    Require(
        steps > 0,
        "{}: lines {} and {} are for the same step of {}; add them up, or name the columns that "
        "tell the series apart with --series (table_conf.forecast.series in a job)",
        table.source(), lines[before], lines[row], DescribeStep(forecast));
    steps_left -= steps - 1;
    Require(
        steps_left >= 0,
        "{}: most steps of {} have no row, such as {} between lines {} and {}; a forecast needs "
        "regular times, so add the rows that are missing, or sum them up by a longer step",
        table.source(), DescribeStep(forecast), steps - 1, lines[before], lines[row]);
    for (int64_t step = 1; step < steps; ++step)
      add(before, TimeAfter(times[before], step, forecast));
    add(row, times[row]);
  }
  return series;
}

}  // namespace

double Series::MeanBefore(int64_t origin, int64_t lags) const {
  double sum = 0;
  for (int64_t step = origin - lags; step < origin; ++step)
    sum += values[std::max<int64_t>(step, 0)];
  return sum / static_cast<double>(lags);
}

double Series::DeviationBefore(int64_t origin, int64_t lags) const {
  const double mean = MeanBefore(origin, lags);
  double squares = 0;
  for (int64_t step = origin - lags; step < origin; ++step) {
    const double distance = values[std::max<int64_t>(step, 0)] - mean;
    squares += distance * distance;
  }
  return std::sqrt(squares / static_cast<double>(lags));
}

int64_t Series::ObservedBefore(int64_t origin, int64_t lags) const {
  int64_t count = 0;
  for (int64_t step = std::max<int64_t>(origin - lags, 0); step < origin; ++step)
    count += IsObserved(step) ? 1 : 0;
  return count;
}

/// The 28th of February is the end of its month only in a series that keeps to those.
double Series::TimeAhead(int64_t steps, const ForecastProto& conf) const {
  if (conf.unit() != ForecastProto::kMonths || size() < 2)
    return TimeAfter(times.back(), steps, conf);
  const double before = times[size() - 2];
  const bool by_chance = EndsMonth(times.back()) && !EndsMonth(before);
  return by_chance ? TimeAfter(before, steps + 1, conf) : TimeAfter(times.back(), steps, conf);
}

WindowScale Series::ScaleBefore(int64_t origin, const ForecastProto& conf) const {
  return {MeanBefore(origin, conf.lags()),
          std::hypot(DeviationBefore(origin, conf.lags()), conf.least_scale()), values[origin - 1]};
}

void Series::WriteWindow(int64_t origin, const ForecastProto& conf, std::span<float> sample) const {
  const WindowScale window = ScaleBefore(origin, conf);
  const int64_t lags = conf.lags();
  for (int64_t lag = 0; lag < lags; ++lag) {
    const double value = values[std::max<int64_t>(origin - lags + lag, 0)];
    sample[lag] = static_cast<float>((value - window.level) / window.scale);
  }
  // A level that training has not seen counts as the nearest that it has, so a trend goes on.
  const ColumnProto& level = conf.level();
  sample[lags] = static_cast<float>(
      (std::clamp(window.level, level.low(), level.high()) - level.mean()) / level.std());
  sample[lags + 1] = static_cast<float>(conf.least_scale() / window.scale);
}

std::vector<Series> FindSeries(TypedTable& table, TableProto& conf) {
  ForecastProto& forecast = *conf.mutable_forecast();
  const Column& time = table[conf.time()];
  const bool dates = time.kind == Column::Kind::kDates;
  Require(!table[conf.target(0)].has_names() && table[conf.target(0)].kind != Column::Kind::kDates,
          "{}: a forecast predicts numbers, and \"{}\" has none", table.source(), conf.target(0));
  Require(!time.has_names() &&
              (!forecast.has_unit() || dates == (forecast.unit() != ForecastProto::kNumbers)),
          "{}: \"{}\" must have the dates of the rows, or the numbers of their steps",
          table.source(), conf.time());
  const std::vector<std::vector<size_t>> all_rows = RowsOfSeries(table, conf);
  if (!forecast.has_unit() || !forecast.has_step()) {
    std::vector<std::vector<double>> times;
    for (const std::vector<size_t>& rows : all_rows)
      std::ranges::transform(rows, std::back_inserter(times.emplace_back()),
                             [&](size_t row) { return time.values[row]; });
    Require(FitTimeStep(times, dates, forecast), "{}: no series has two different times",
            table.source());
  }
  auto steps_left = static_cast<int64_t>(table.rows());
  std::vector<Series> series;
  series.reserve(all_rows.size());
  for (const std::vector<size_t>& rows : all_rows)
    series.push_back(PutOnSteps(table, rows, conf, steps_left));
  return series;
}

}  // namespace singa::data
