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
    const std::optional<Report> report = ParseReport(line);
    if (report && report->step < first_step) kept += line + "\n";
  }
  io::WriteDurably(path, kept);
  return path;
}

}  // namespace

std::optional<Report> ParseReport(const std::string& line) {
  using OrderedJson = nlohmann::ordered_json;
  // What is nested is dropped as it is read, as copying it would recurse without a limit.
  const auto flat = [](int depth, OrderedJson::parse_event_t event, const OrderedJson&) {
    return depth == 0 || (event != OrderedJson::parse_event_t::array_start &&
                          event != OrderedJson::parse_event_t::object_start);
  };
  if (!line.starts_with('{')) return std::nullopt;
  const OrderedJson fields = OrderedJson::parse(line, flat, false);
  if (!fields.is_object()) return std::nullopt;
  Report report{.step = -1};
  for (const auto& field : fields.items()) {
    const OrderedJson& value = field.value();
    if (field.key() == "step" || field.key() == "samples") {
      if (value.is_number_integer()) (field.key() == "step" ? report.step : report.samples) = value;
    } else if (field.key() == "phase" && value.is_string()) {
      report.phase = value.get<std::string>();
    } else if (value.is_number()) {
      report.metrics.push_back({field.key(), value});
    }
  }
  return report.step >= 0 ? std::optional(report) : std::nullopt;
}

std::vector<Report> MetricsLog::Read(const io::Path& path, std::vector<int64_t>& damaged) {
  std::vector<Report> reports;
  std::istringstream lines(io::Exists(path) ? io::InputFile(path).ReadAll() : "");
  int64_t number = 0;
  for (std::string line; std::getline(lines, line);) {
    ++number;
    if (std::optional<Report> report = ParseReport(line)) {
      reports.push_back(std::move(*report));
    } else if (!lines.eof()) {
      damaged.push_back(number);
    }
  }
  return reports;
}

MetricsLog::MetricsLog(const io::Path& path, int64_t first_step)
    : file_(Rewound(path, first_step)) {}

}  // namespace singa
