#include <algorithm>
#include <cmath>

#include "tools/report/plot.h"
#include "tools/report/sections.h"

namespace singa::report {
namespace {

constexpr size_t kMostPlots = 24;
constexpr size_t kMostPoints = 500;

/// The means of runs of points, if there are more than can be seen.
std::vector<CurvePoint> Thinned(const std::vector<CurvePoint>& points) {
  const size_t each = (points.size() + kMostPoints - 1) / kMostPoints;
  std::vector<CurvePoint> means;
  for (size_t first = 0; first < points.size(); first += each) {
    const auto some = std::span(points).subspan(first, std::min(each, points.size() - first));
    CurvePoint& mean = means.emplace_back(0, 0);
    for (const CurvePoint& point : some) {
      mean.x += point.x / static_cast<double>(some.size());
      mean.y += point.y / static_cast<double>(some.size());
    }
  }
  return means;
}

std::vector<Line> LinesOf(std::span<const Run> runs, const std::string& metric) {
  constexpr std::array<std::string_view, 3> kPhases = {"train", "val", "test"};
  std::vector<Line> lines;
  for (size_t i = 0; i < runs.size() * kPhases.size(); ++i) {
    const Run& run = runs[i / kPhases.size()];
    const std::string_view phase = kPhases[i % kPhases.size()];
    std::vector<CurvePoint> points;
    for (const Report& report : run.reports) {
      // The range of a float is one that an axis can work with.
      const auto value =
          static_cast<float>(report.phase == phase ? report.Find(metric).value_or(NAN) : NAN);
      if (std::isfinite(value)) points.push_back({static_cast<double>(report.step), value});
    }
    if (points.empty()) continue;
    // One run's phases differ in colour too.
    lines.push_back({fmt::format("{}, {}", run.name, phase), phase,
                     ColourOf(runs.size() == 1 ? i : i / kPhases.size()), Thinned(points)});
  }
  return lines;
}

}  // namespace

Html Curves(std::span<const Run> runs) {
  std::vector<std::string> metrics;
  for (const Run& run : runs) {
    for (const Report& report : run.reports) {
      for (const Metric& metric : report.metrics) {
        if (metrics.size() < kMostPlots && std::ranges::count(metrics, metric.name) == 0)
          metrics.push_back(metric.name);
      }
    }
  }
  Html plots;
  for (const std::string& metric : metrics) {
    const bool loss = metric.ends_with("loss") || metric.ends_with("perplexity");
    plots.Add("{}", Plot({metric, "by step", true, loss}, LinesOf(runs, metric)));
  }
  return plots;
}

}  // namespace singa::report
