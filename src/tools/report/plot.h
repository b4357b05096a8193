#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "singa/train/report.h"
#include "tools/report/html.h"

namespace singa::report {

struct Line {
  std::string label;
  std::string_view style, colour;  ///< The style is a phase, each of which has its own dashes.
  std::vector<CurvePoint> points;
};

struct PlotFrame {
  std::string title, subtitle;
  bool counts_steps = false;  ///< Whether x is a number of steps, and each line ends in a dot.
  bool may_be_logarithmic = false;
};

/// Returns nothing if there are no points.
Html Plot(const PlotFrame& frame, std::span<const Line> lines);

}  // namespace singa::report
