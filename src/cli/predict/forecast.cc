#include "cli/predict/forecast.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cli/format.h"
#include "cli/printable_streams.h"

namespace singa::cli {

void PrintForecasts(const Model& model, const Arguments& arguments) {
  if (arguments.inputs.size() != 1 || !arguments.keep.empty() || arguments.top > 0)
    throw InputError(arguments.file +
                     ": this model forecasts; give it one table with the past of its series, and "
                     "neither --keep nor --top");
  const Forecasts forecasts = model.ForecastFile(arguments.inputs.front());
  PassDataUnchanged();
  if (!arguments.json && !arguments.jsonl) {
    for (const std::string& name : forecasts.series_columns) fmt::print("{},", CsvCell(name));
    fmt::print("{},step,{}\n", CsvCell(forecasts.time_column), CsvCell(forecasts.target));
  }
  Json all = Json::array();
  for (const Forecast& row : forecasts.rows) {
    if (!arguments.json && !arguments.jsonl) {
      for (const std::string& cell : row.series) fmt::print("{},", CsvCell(cell));
      fmt::print("{},{},{:.9g}\n", row.time, row.step, row.value);
      continue;
    }
    Json entry = {
        {"series", Json::object()}, {"time", row.time}, {"step", row.step}, {"value", row.value}};
    for (size_t i = 0; i < row.series.size(); ++i)
      entry["series"][forecasts.series_columns[i]] = row.series[i];
    arguments.json ? all.push_back(std::move(entry)) : fmt::print("{}\n", ToLine(entry));
  }
  if (arguments.json) fmt::print("{}\n", ToLine({{"forecasts", all}}));
}

}  // namespace singa::cli
