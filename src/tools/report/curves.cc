#include <algorithm>
#include <cmath>

#include "tools/report/sections.h"

namespace singa::report {
namespace {

constexpr size_t kMostPlots = 24;
constexpr size_t kMostPoints = 500;
// The frame of a plot, within its picture.
constexpr double kLeft = 56, kRight = 408, kTop = 10, kBottom = 216;

struct Point {
  double step, value;
};

struct Line {
  std::string label;
  std::string_view phase, colour;
  std::vector<Point> points;
};

/// Maps values to places, with round ones as its ticks.
class Axis {
 public:
  Axis(double low, double high, bool logarithmic, double least_interval = 0)
      : logarithmic_(logarithmic), low_(Scaled(low)), high_(Scaled(high)) {
    if (high_ - low_ <= 1e-6 * std::fabs(low_))
      high_ = low_ + (low_ == 0 ? 1 : std::fabs(low_) / 10);
    const double rough = std::max((high_ - low_) / 5, logarithmic ? 1 : least_interval);
    const double decade = std::pow(10, std::floor(std::log10(rough)));
    interval_ = 10 * decade;
    for (const double factor : {5, 2, 1}) {
      if (factor * decade >= rough) interval_ = factor * decade;
    }
  }

  /// From 0 to 1.
  double PlaceOf(double value) const { return (Scaled(value) - low_) / (high_ - low_); }

  std::vector<double> Ticks() const {
    std::vector<double> ticks;
    for (int64_t i = std::llround(std::ceil(low_ / interval_));
         static_cast<double>(i) * interval_ <= high_; ++i) {
      const double tick = static_cast<double>(i) * interval_;
      ticks.push_back(logarithmic_ ? std::pow(10, tick) : tick);
    }
    return ticks;
  }

  /// The significant digits that tell its ticks apart.
  int digits() const {
    const double most = std::max({std::fabs(low_), std::fabs(high_), interval_});
    return static_cast<int>(std::floor(std::log10(most)) - std::floor(std::log10(interval_))) + 1;
  }

 private:
  double Scaled(double value) const { return logarithmic_ ? std::log10(value) : value; }

  bool logarithmic_;
  double low_, high_;
  double interval_ = 1;
};

/// The means of runs of points, if there are more than can be seen.
std::vector<Point> Thinned(const std::vector<Point>& points) {
  const size_t each = (points.size() + kMostPoints - 1) / kMostPoints;
  std::vector<Point> means;
  for (size_t first = 0; first < points.size(); first += each) {
    const auto some = std::span(points).subspan(first, std::min(each, points.size() - first));
    Point& mean = means.emplace_back(0, 0);
    for (const Point& point : some) {
      mean.step += point.step / static_cast<double>(some.size());
      mean.value += point.value / static_cast<double>(some.size());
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
    std::vector<Point> points;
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

Html Plot(const std::string& metric, const std::vector<Line>& lines) {
  std::vector<Point> all;
  for (const Line& line : lines) all.insert(all.end(), line.points.begin(), line.points.end());
  if (all.empty()) return {};
  const auto [first, last] = std::ranges::minmax(all, {}, &Point::step);
  const auto [low, high] = std::ranges::minmax(all, {}, &Point::value);
  const bool logarithmic = (metric.ends_with("loss") || metric.ends_with("perplexity")) &&
                           low.value > 0 && high.value > 100 * low.value;
  const Axis steps(first.step, last.step, false, 1);
  const Axis values(low.value, high.value, logarithmic);
  const auto x = [&](double step) { return std::lerp(kLeft, kRight, steps.PlaceOf(step)); };
  const auto y = [&](double value) { return std::lerp(kBottom, kTop, values.PlaceOf(value)); };

  Html drawing;
  for (const double tick : values.Ticks()) {
    drawing.Add(
        R"(<path class="grid" d="M{0} {1:.1f}H{2}"/><text x="{3}" y="{1:.1f}" dy="4" text-anchor="end">{4:.{5}g}</text>)",
        kLeft, y(tick), kRight, kLeft - 8, tick, std::max(values.digits(), 4));
  }
  for (const double tick : steps.Ticks()) {
    drawing.Add(R"(<text x="{:.1f}" y="{}" text-anchor="middle">{}</text>)", x(tick), kBottom + 20,
                steps.digits() <= 3 ? Abbreviated(tick) : fmt::format("{:.0f}", tick));
  }
  Html legend;
  for (const Line& line : lines) {
    Html points;
    for (const Point& point : line.points)
      points.Add("{:.1f},{:.1f} ", x(point.step), y(point.value));
    const Point& end = line.points.back();
    drawing.Add(
        R"(<g color="{}"><title>{}: {:.5g}</title><polyline class="{}" points="{}"/><circle cx="{:.1f}" cy="{:.1f}" r="3"/></g>)",
        line.colour, line.label, end.value, line.phase, points, x(end.step), y(end.value));
    legend.Add(
        R"(<li><svg width="26" height="8" color="{}"><polyline class="{}" points="0,4 26,4"/></svg> {}</li>)",
        line.colour, line.phase, line.label);
  }
  return Html::Of(
      R"(<figure class="plot"><figcaption>{0} <small>by step</small></figcaption><svg viewBox="0 0 430 244" role="img" aria-label="{0}">{1}</svg><ul>{2}</ul></figure>)"
      "\n",
      metric, drawing, legend);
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
  for (const std::string& metric : metrics) plots.Add("{}", Plot(metric, LinesOf(runs, metric)));
  return plots;
}

}  // namespace singa::report
