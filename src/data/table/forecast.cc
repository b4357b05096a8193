#include "data/table/forecast.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "core/check.h"
#include "core/text.h"
#include "data/fields.h"
#include "data/folds.h"
#include "data/table/features.h"
#include "data/table/series.h"
#include "data/table/table_rows.h"
#include "data/table/time_grid.h"
#include "io/memory_budget.h"

namespace singa::data {
namespace {

/// Passing over such a cell could shift a whole forecast.
void RequireReadable(TypedTable& table, const std::string& name) {
  const Column& column = table[name];
  Require(column.problem.empty(), "{}", column.problem);
  if (!column.faults.empty())
    Fail("{}:{}: {}", table.source(), column.faults.front().line, column.faults.front().reason);
}

class ForecastDataset final : public Dataset {
 public:
  enum class Windows : bool { kWithLabels, kLast };

  ForecastDataset(LayerProto& input, TypedTable& table, Windows which) {
    TableProto& conf = *input.mutable_table_conf();
    RequireField(conf.target_size() == 1, "table_conf.target",
                 "a forecast has one target; for several series, give each rows of its own, and "
                 "name it in a column");
    RequireField(conf.has_time(), "table_conf", "a forecast needs table_conf {{ time: COLUMN }}");
    info_ = {.source = table.source(),
             .dtype = DType::kFloat32,
             .exact_shape = true,
             .labels = {.source = table.source()},
             .remarks = table.cells().remarks};
    // A model may have no feature besides its window.
    const bool fitted = conf.forecast().has_level();
    std::vector<std::string> features = FeatureColumnsOf(
        table.cells(), input, fitted ? std::span<const std::string>() : table.cells().names());
    std::vector<std::string> read = features;
    read.insert(read.end(), {conf.target(0), conf.time()});
    read.insert(read.end(), conf.forecast().series().begin(), conf.forecast().series().end());
    table.Parse(read, input);
    RequireReadable(table, conf.time());
    if (which == Windows::kLast) RequireReadable(table, conf.target(0));
    table.RequireSound(read, info_.notices);
    series_ = FindSeries(table, conf);
    // A plain count of steps says nothing of the steps to come.
    if (table[conf.time()].kind != Column::Kind::kDates)
      std::erase_if(features,
                    [&](const std::string& name) { return &table[name] == &table[conf.time()]; });
    ForecastProto& forecast = *conf.mutable_forecast();
    if (!forecast.has_lags()) FitLags(forecast);
    which == Windows::kLast ? TakeLastWindows(forecast) : TakeLabelledWindows(forecast);
    GatherRows(table, conf);
    const std::vector<bool> trained =
        fitted ? std::vector<bool>() : TrainedSamplesOf(*this, input.store_conf());
    if (!fitted) FitScales(table[conf.target(0)], trained, forecast);
    conf_ = forecast;
    info_.remarks.push_back(fmt::format(
        "{} series in steps of {}; a sample has the last {} values of \"{}\", and its labels the "
        "next {}",
        series_.size(), DescribeStep(conf_), conf_.lags(), conf.target(0), conf_.horizon()));
    columns_ = FitAndEncode(table, features, trained, input, info_);
    info_.shape = {columns_->encoder().layout().width()};
    if (which == Windows::kWithLabels) ScaleLabels();
  }

  const std::vector<Series>& series() const { return series_; }

  void Read(int64_t index, std::span<std::byte> sample) const override {
    series_[windows_[index].series].WriteWindow(windows_[index].origin, conf_, As<float>(sample));
    columns_->Read(index, As<float>(sample));
  }
  std::optional<WindowScale> ScaleOf(int64_t index) const override {
    return series_[windows_[index].series].ScaleBefore(windows_[index].origin, conf_);
  }
  std::string Locate(int64_t index) const override {
    return fmt::format("{}: after line {}", info_.source, lines_[index]);
  }

 private:
  struct Span {
    size_t series;
    int64_t origin;  ///< The first step to predict.
  };

  /// Most of a series should be left for its windows to move over.
  void FitLags(ForecastProto& conf) const {
    std::vector<int64_t> sizes;
    sizes.reserve(series_.size());
    for (const Series& each : series_) sizes.push_back(each.size());
    std::ranges::sort(sizes);
    const int64_t room = (sizes[sizes.size() / 2] - conf.horizon()) / 3;
    const int64_t wanted = std::max(UsualLagsOf(conf), int64_t{conf.horizon()} * 2);
    conf.set_lags(static_cast<int32_t>(std::max<int64_t>(std::min(wanted, room), 1)));
  }

  /// One new series among others does not keep those from being forecast.
  void TakeLastWindows(const ForecastProto& conf) {
    std::vector<std::string> short_ones;
    int64_t most = 0;
    for (size_t i = 0; i < series_.size(); ++i) {
      const Series& own = series_[i];
      windows_.push_back({i, own.size()});
      const int64_t observed = own.ObservedBefore(own.size(), conf.lags());
      most = std::max(most, observed);
      if (observed == conf.lags()) continue;
      short_ones.push_back(
          fmt::format("{}{}{}", observed, own.key.empty() ? "" : " for ", fmt::join(own.key, " ")));
    }
    const std::string lack =
        fmt::format("{}: the model reads the last {} values in steps of {}, and there are only {}",
                    info_.source, conf.lags(), DescribeStep(conf), ListSome(short_ones));
    Require(2 * most > conf.lags(), "{}; give it a longer history", lack);
    if (!short_ones.empty()) info_.notices.push_back(lack + "; their neighbours fill the gaps");
  }

  /// Only a series that is too short for a whole window has shorter ones.
  void TakeLabelledWindows(const ForecastProto& conf) {
    SplitKeys keys;
    int64_t gaps = 0;
    for (size_t i = 0; i < series_.size(); ++i) {
      const Series& own = series_[i];
      gaps += own.size() - own.ObservedBefore(own.size(), own.size());
      const int64_t first = own.size() >= conf.lags() + conf.horizon() ? conf.lags() : 1;
      for (int64_t step = first, observed = 0; step < own.size(); ++step) {
        observed = own.IsObserved(step) ? observed + 1 : 0;
        if (observed < conf.horizon()) continue;
        windows_.push_back({i, step + 1 - conf.horizon()});
        keys.first_times.push_back(own.times[windows_.back().origin]);
        keys.last_times.push_back(own.times[step]);
      }
    }
    Require(!windows_.empty(),
            "{}: no series has {} values in a row after its first {}; a forecast needs a longer "
            "history, or a shorter horizon",
            info_.source, conf.horizon(), conf.lags());
    if (gaps > 0)
      info_.remarks.push_back(
          gaps == 1 ? "1 step has no value, and repeats the one before it"
                    : fmt::format("{} steps have no value, and repeat the one before them", gaps));
    info_.split_keys = std::make_shared<const SplitKeys>(std::move(keys));
  }

  /// Leaves the table with a row for each window.
  void GatherRows(TypedTable& table, const TableProto& conf) {
    info_.size = std::ssize(windows_);
    std::vector<size_t> rows;
    rows.reserve(windows_.size());
    for (const auto& [series, origin] : windows_) rows.push_back(series_[series].rows[origin - 1]);
    table.GatherRows(rows);
    lines_ = table.cells().lines;
    hashes_.resize(rows.size());
    for (const std::string& name : {conf.target(0), conf.time()})
      table[name].AddToHashes(MissingWords(conf), hashes_);
    for (const std::string& name : conf.forecast().series())
      table[name].AddToHashes(MissingWords(conf), hashes_);
    for (double& time : table[conf.time()].values) time = TimeAfter(time, 1, conf.forecast());
    for (size_t i = 0; i < rows.size(); ++i) {
      const Series& own = series_[windows_[i].series];
      if (windows_[i].origin < own.size())
        table[conf.time()].values[i] = own.times[windows_[i].origin];
    }
  }

  void FitScales(Column levels, const std::vector<bool>& trained, ForecastProto& conf) const {
    std::vector<double> deviations;
    for (size_t i = 0; i < windows_.size(); ++i) {
      const Series& own = series_[windows_[i].series];
      levels.values[i] = own.MeanBefore(windows_[i].origin, conf.lags());
      const double deviation = own.DeviationBefore(windows_[i].origin, conf.lags());
      if (trained[i] && deviation > 1e-9 * std::fabs(levels.values[i]))
        deviations.push_back(deviation);
    }
    *conf.mutable_level() = FitNumbers(levels, trained);
    std::ranges::sort(deviations);
    conf.set_least_scale(deviations.empty() ? conf.level().std()
                                            : deviations[deviations.size() / 10]);
  }

  void ScaleLabels() {
    info_.labels.shape = {conf_.horizon()};
    io::Reserve(info_.source, info_.labels.values, windows_.size() * conf_.horizon());
    for (const auto& [series, origin] : windows_) {
      const WindowScale window = series_[series].ScaleBefore(origin, conf_);
      for (const double value : std::span(series_[series].values).subspan(origin, conf_.horizon()))
        info_.labels.values.push_back(static_cast<float>((value - window.level) / window.scale));
    }
  }

  std::vector<uint64_t> HashContents() const override { return hashes_; }

  ForecastProto conf_;
  std::vector<Series> series_;
  std::vector<Span> windows_;
  std::vector<int64_t> lines_;
  std::vector<uint64_t> hashes_;
  std::unique_ptr<EncodedRows> columns_;
};

}  // namespace

std::shared_ptr<Dataset> OpenForecast(LayerProto& input, TypedTable& table) {
  return std::make_shared<ForecastDataset>(input, table, ForecastDataset::Windows::kWithLabels);
}

LastWindows ReadLastWindows(LayerProto input) {
  TypedTable table = TypedTable::Open(input);
  const auto dataset =
      std::make_shared<const ForecastDataset>(input, table, ForecastDataset::Windows::kLast);
  LastWindows last{dataset, {}};
  const ForecastProto& conf = input.table_conf().forecast();
  for (const Series& series : dataset->series()) {
    LastWindows::End& end = last.ends.emplace_back(series.key);
    for (int64_t step = 1; step <= conf.horizon(); ++step)
      end.times.push_back(series.TimeAhead(step, conf));
  }
  return last;
}

}  // namespace singa::data
