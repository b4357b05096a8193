// What analysts look at beside the scores.

#include <algorithm>

#include "tools/report/plot.h"
#include "tools/report/sections.h"

namespace singa::report {

Html ScoreCurves(const Report& report) {
  const auto against_diagonal = [](const PlotFrame& frame, const std::vector<CurvePoint>& points,
                                   const char* diagonal) {
    const std::vector<Line> lines = {{"the model", "train", ColourOf(0), points},
                                     {diagonal, "test", ColourOf(6), {{0, 0}, {1, 1}}}};
    return points.empty() ? Html() : Plot(frame, lines);
  };
  if (report.roc.empty() && report.calibration.empty()) return {};
  const std::string judged =
      report.classes.size() == 2 ? "\"" + report.classes.back().name + "\"" : "the likeliest class";
  return Html::Of(
      R"(<h3>Ranking and calibration</h3><div class="plots">{}{}</div>)",
      against_diagonal({"ROC curve", "the recall of " + judged + " by the rate of false alarms"},
                       report.roc, "chance"),
      against_diagonal({"Calibration", "how often " + judged + " is right, by its probability"},
                       report.calibration, "ideal"));
}

Html Importances(std::span<const ColumnImportance> columns, bool real_targets) {
  constexpr size_t kMostColumns = 40;
  constexpr double kLongestBar = 300;
  Html rows;
  for (const auto& [column, increase] : columns.first(std::min(columns.size(), kMostColumns))) {
    rows.Add(
        R"(<tr><th>{}</th><td>{:.3g}</td><td><svg width="{}" height="10"><rect class="bar" width="{:.1f}" height="10"/></svg></td></tr>)"
        "\n",
        column, increase, kLongestBar,
        increase > 0 ? kLongestBar * increase / columns.front().increase : 0);
  }
  return Html::Of(
      "<h3>Importance of the columns <small>how much the {} rises when one is "
      "shuffled</small></h3><table>{}</table>",
      real_targets ? "RMSE" : "log loss", rows);
}

}  // namespace singa::report
