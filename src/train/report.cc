#include "singa/train/report.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "train/metric_text.h"

namespace singa {

std::optional<double> Report::Find(std::string_view name) const {
  const auto found = std::ranges::find(metrics, name, &Metric::name);
  return found == metrics.end() ? std::nullopt : std::optional(found->value);
}

std::string Report::ToString() const {
  const char* title = phase == "val" ? "Validation" : "Test";
  return fmt::format("{} @ step {}  {} ({} samples)", phase == "train" ? "Train" : title, step,
                     FormatMetrics(metrics), samples);
}

std::string Report::ToJson() const {
  nlohmann::ordered_json line = {{"step", step}, {"phase", phase}, {"samples", samples}};
  for (const Metric& metric : metrics) line[metric.name] = metric.value;
  for (const ClassResult& each : classes) {
    line["classes"].push_back({{"name", each.name},
                               {"samples", each.samples},
                               {"precision", each.precision},
                               {"recall", each.recall},
                               {"f1", each.f1()}});
    if (each.auc) line["classes"].back()["auc"] = *each.auc;
    if (each.average_precision)
      line["classes"].back()["average_precision"] = *each.average_precision;
    if (each.iou) line["classes"].back()["iou"] = *each.iou;
    if (!each.taken_for.empty()) line["confusion"].push_back(each.taken_for);
  }
  for (const auto& [name, mae, rmse, r2] : targets)
    line["targets"].push_back({{"name", name}, {"mae", mae}, {"rmse", rmse}, {"r2", r2}});
  return line.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::string FormatMetrics(std::span<const Metric> metrics) {
  std::string text;
  for (const auto& [name, value] : metrics) {
    text += fmt::format("{}{} = ", text.empty() ? "" : ", ", name);
    const bool fits = value == 0 || (std::fabs(value) >= 1e-4 && std::fabs(value) < 1e7);
    text += fits ? fmt::format("{:.6f}", value) : fmt::format("{:.3e}", value);
  }
  return text;
}

}  // namespace singa
