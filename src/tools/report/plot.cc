#include "tools/report/plot.h"

#include <algorithm>
#include <cmath>

namespace singa::report {
namespace {

// The frame of a plot, within its picture.
constexpr double kLeft = 56, kRight = 408, kTop = 10, kBottom = 216;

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

}  // namespace

Html Plot(const PlotFrame& frame, std::span<const Line> lines) {
  std::vector<CurvePoint> all;
  for (const Line& line : lines) all.insert(all.end(), line.points.begin(), line.points.end());
  if (all.empty()) return {};
  const auto [first, last] = std::ranges::minmax(all, {}, &CurvePoint::x);
  const auto [low, high] = std::ranges::minmax(all, {}, &CurvePoint::y);
  const bool logarithmic = frame.may_be_logarithmic && low.y > 0 && high.y > 100 * low.y;
  const Axis steps(first.x, last.x, false, frame.counts_steps ? 1 : 0);
  const Axis values(low.y, high.y, logarithmic);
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
                frame.counts_steps && steps.digits() <= 3
                    ? Abbreviated(tick)
                    : fmt::format("{:.{}f}", tick, frame.counts_steps ? 0 : 1));
  }
  Html legend;
  for (const Line& line : lines) {
    Html points;
    for (const CurvePoint& point : line.points)
      points.Add("{:.1f},{:.1f} ", x(point.x), y(point.y));
    const CurvePoint& end = line.points.back();
    drawing.Add(
        R"(<g color="{}"><title>{}: {:.5g}</title><polyline class="{}" points="{}"/><circle cx="{:.1f}" cy="{:.1f}" r="{}"/></g>)",
        line.colour, line.label, end.y, line.style, points, x(end.x), y(end.y),
        frame.counts_steps ? 3 : 0);
    legend.Add(
        R"(<li><svg width="26" height="8" color="{}"><polyline class="{}" points="0,4 26,4"/></svg> {}</li>)",
        line.colour, line.style, line.label);
  }
  return Html::Of(
      R"(<figure class="plot"><figcaption>{0} <small>{3}</small></figcaption><svg viewBox="0 0 430 244" role="img" aria-label="{0}">{1}</svg><ul>{2}</ul></figure>)"
      "\n",
      frame.title, drawing, legend, frame.subtitle);
}

}  // namespace singa::report
