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

std::vector<Report> MetricsLog::Read(const io::Path& path) {
  std::vector<Report> reports;
  std::istringstream lines(io::Exists(path) ? io::InputFile(path).ReadAll() : "");
  for (std::string line; std::getline(lines, line);) {
    const auto fields = nlohmann::ordered_json::parse(line, nullptr, false);
    if (!fields.is_object()) continue;
    Report report{.step = -1};
    for (const auto& field : fields.items()) {
      const nlohmann::ordered_json& value = field.value();
      if (field.key() == "step" || field.key() == "samples") {
        if (value.is_number_integer())
          (field.key() == "step" ? report.step : report.samples) = value;
      } else if (field.key() == "phase" && value.is_string()) {
        report.phase = value.get<std::string>();
      } else if (value.is_number()) {
        report.metrics.push_back({field.key(), value});
      }
    }
    if (report.step >= 0) reports.push_back(std::move(report));
  }
  return reports;
}

MetricsLog::MetricsLog(const io::Path& path, int64_t first_step)
    : file_(Rewound(path, first_step)) {}

}  // namespace singa
