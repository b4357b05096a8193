#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "singa/core/device.h"
#include "singa/core/export.h"

namespace singa {

struct RunReportOptions {
  /// For testing the models. Its `on_notice` also hears of each part that had to be left out.
  DeviceOptions device = {};
  /// Whether to test each run's newest weights on its test data, or else its validation data.
  bool test = true;
};

namespace internal {
/// What every such page starts with.
inline constexpr std::string_view kRunReportOpening = "<!--singa-report-->";
}  // namespace internal

/// One HTML page about some run folders, which needs no other file, no network and no script. The
/// runs may be in progress, and are not changed. It never loads a plug-in. Throws InputError for a
/// folder that holds no run.
SINGA_API std::string ReportRuns(std::span<const std::filesystem::path> folders,
                                 const RunReportOptions& options = {});

}  // namespace singa
