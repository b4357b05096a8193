#include "train/metrics_log.h"

#include <nlohmann/json.hpp>

#include <sstream>

namespace singa {
namespace {

io::Path Rewound(const io::Path& path, int64_t first_step) {
  if (!io::Exists(path)) return path;
  std::istringstream lines(io::InputFile(path).ReadAll());
  std::string kept;
  for (std::string line; std::getline(lines, line);) {
    const auto report = nlohmann::json::parse(line, nullptr, false);
    const auto step = report.find("step");
    if (step != report.end() && *step < first_step) kept += line + "\n";
  }
  io::WriteDurably(path, kept);
  return path;
}

}  // namespace

MetricsLog::MetricsLog(const io::Path& path, int64_t first_step)
    : file_(Rewound(path, first_step)) {}

}  // namespace singa
