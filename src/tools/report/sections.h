#pragma once

// The parts of the page. Each has a file of its own.

#include <array>
#include <span>

#include "singa/core/device.h"
#include "tools/report/html.h"
#include "tools/report/run.h"

namespace singa::report {

/// Okabe and Ito's colours, which stay apart for the colour-blind.
inline std::string_view ColourOf(size_t index) {
  constexpr std::array kColours = {"#0072b2", "#d55e00", "#009e73", "#cc79a7",
                                   "#e69f00", "#56b4e9", "#777777"};
  return kColours[index % kColours.size()];
}

/// A plot for each metric, with a line for each run and phase.
Html Curves(std::span<const Run> runs);

/// A table of the fields in which the jobs differ. Empty if there are none.
Html DifferingSettings(std::span<const Run> runs);

/// The ROC curve and the calibration curve, as far as a model's test has them.
Html ScoreCurves(const Report& report);
/// A bar for each of the first columns.
Html Importances(std::span<const ColumnImportance> columns, bool real_targets);

// These throw Error if the run's model or data cannot be opened.

/// The layers that predict, with their shapes and their costs for one sample.
Html NetPicture(const Run& run);
/// The confusion matrix and the worst mistakes, or the errors of a regression.
Html TestResults(const Run& run, const DeviceOptions& device);
/// Some held-out chats, with the model's answers before and after the run. Empty without chats.
Html Answers(const Run& run, const DeviceOptions& device);

}  // namespace singa::report
