// singa report.

#include <fmt/core.h>

#include "cli/commands.h"
#include "cli/format.h"
#include "cli/replace_file.h"
#include "singa/tools/run_report.h"

namespace singa::cli {

int WriteReport(const Arguments& arguments) {
  const ReplacedFile page{arguments.out, "report", "--out", internal::kRunReportOpening};
  page.RequireExpendable();
  const std::vector<std::filesystem::path> runs(arguments.inputs.begin(), arguments.inputs.end());
  page.Write(ReportRuns(runs, {.device = arguments.device, .test = !arguments.no_test}));
  fmt::print("{}\n", arguments.json ? ToLine({{"file", arguments.out}}) : "Wrote " + arguments.out);
  return 0;
}

}  // namespace singa::cli
