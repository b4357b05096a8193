#include <algorithm>

#include "core/check.h"
#include "core/text.h"
#include "tools/init/table/table_survey.h"

namespace singa::init {
namespace {

std::string FindTime(data::TypedTable& table, std::span<const std::string> names) {
  std::vector<std::string> dated;
  for (const std::string& name : names) {
    if (table[name].kind == data::Column::Kind::kDates && table[name].has_days)
      dated.push_back(name);
  }
  Require(!dated.empty(),
          "{}: a forecast needs a column of dates; if one of {} counts the steps or the years, "
          "name it with --time",
          table.source(), ListSome(names));
  Require(dated.size() == 1,
          "{}: {} all have dates; name the one that the series go by with --time", table.source(),
          ListSome(dated));
  return dated.front();
}

/// Returns whether no two rows with a target agree in all of those columns.
bool TellRowsApart(data::TypedTable& table, std::span<const std::string> names,
                   const TableProto& conf) {
  std::vector<uint64_t> all(table.rows());
  for (const std::string& name : names) table[name].AddToHashes(data::MissingWords(conf), all);
  const data::Column& time = table[conf.time()];
  for (size_t row = 0; !time.zones.empty() && row < all.size(); ++row)
    all[row] += std::hash<std::string_view>()(time.ZoneAt(table.cells().lines[row]));
  const std::vector<double>& targets = table[conf.target(0)].values;
  std::vector<uint64_t> keys;
  for (size_t row = 0; row < all.size(); ++row) {
    if (!std::isnan(targets[row])) keys.push_back(all[row]);
  }
  std::ranges::sort(keys);
  return std::ranges::adjacent_find(keys) == keys.end();
}

/// Returns the column, or else the pair, with the fewest values that tells apart the rows of one
/// time. Without any, reading the series says where times repeat.
std::vector<std::string> FindSeriesColumns(data::TypedTable& table,
                                           std::span<const std::string> names,
                                           const TableProto& conf) {
  constexpr size_t kMostCandidates = 12;
  constexpr size_t kFewestRowsInASeries = 4;
  if (TellRowsApart(table, {&conf.time(), 1}, conf)) return {};
  std::vector<std::pair<size_t, std::string>> candidates;
  for (const std::string& name : names) {
    const ColumnProfile profile(table[name], table.rows() / kFewestRowsInASeries);
    if (name != conf.time() && profile.whole && profile.distinct > 1 &&
        profile.distinct * kFewestRowsInASeries <= table.rows())
      candidates.emplace_back(profile.distinct, name);
  }
  std::ranges::sort(candidates);
  candidates.resize(std::min(candidates.size(), kMostCandidates));
  std::vector<std::pair<size_t, std::vector<std::string>>> choices;
  for (size_t i = 0; i < candidates.size(); ++i) {
    choices.push_back({candidates[i].first, {candidates[i].second}});
    for (size_t k = 0; k < i; ++k)
      choices.push_back({candidates[k].first * candidates[i].first + 1,
                         {candidates[k].second, candidates[i].second}});
  }
  std::ranges::sort(choices);
  for (const auto& [count, series] : choices) {
    std::vector<std::string> key = series;
    key.push_back(conf.time());
    if (TellRowsApart(table, key, conf)) return series;
  }
  return {};
}

}  // namespace

void SurveyForecast(data::TypedTable& table, std::span<const std::string> names,
                    const InitOptions& options, Survey& survey) {
  TableProto& conf = *survey.inputs.front().mutable_table_conf();
  ForecastProto& forecast = *conf.mutable_forecast();
  forecast.set_horizon(std::max(options.horizon, 1));
  if (!conf.has_time()) conf.set_time(FindTime(table, names));
  if (!forecast.series().empty() || !table[conf.time()].problem.empty()) return;
  const std::vector<std::string> series = FindSeriesColumns(table, names, conf);
  forecast.mutable_series()->Add(series.begin(), series.end());
  if (!series.empty())
    survey.findings.push_back(fmt::format(
        "the series are told apart by {}; --series names other columns", ListSome(series)));
}

}  // namespace singa::init
