// singa test.

#include <fmt/format.h>

#include <algorithm>

#include "cli/commands.h"
#include "cli/format.h"

namespace singa::cli {
namespace {

using Rows = std::vector<std::vector<std::string>>;

/// With the confusion matrix while that fits a screen, and otherwise each class's commonest
/// mistake.
void PrintClasses(const std::vector<ClassResult>& classes) {
  constexpr size_t kWidest = 16;
  const bool matrix = classes.size() <= kWidest;
  Rows rows = {
      {"Class", "Samples", "Precision", "Recall", matrix ? "Taken for:" : "Most mistaken for"}};
  for (size_t i = 0; matrix && i < classes.size(); ++i) rows.front().push_back(std::to_string(i));
  for (size_t i = 0; i < classes.size(); ++i) {
    const ClassResult& each = classes[i];
    if (!matrix && each.samples == 0) continue;
    const std::string number = std::to_string(i);
    std::vector<std::string> row = {
        each.name == number ? number : number + " " + each.name, FormatCount(each.samples),
        fmt::format("{:.3f}", each.precision), fmt::format("{:.3f}", each.recall), ""};
    std::vector<int64_t> counts = each.taken_for;
    for (size_t k = 0; matrix && k < counts.size(); ++k) row.push_back(std::to_string(counts[k]));
    counts[i] = 0;
    if (const auto worst = std::ranges::max_element(counts); !matrix && *worst > 0)
      row.back() = fmt::format("{} ({})", classes[worst - counts.begin()].name, *worst);
    rows.push_back(std::move(row));
  }
  PrintTable(rows, 1);
}

/// For masks, and for samples with any number of labels.
void PrintWithoutConfusion(const std::vector<ClassResult>& classes) {
  const bool masks = classes.front().iou.has_value();
  Rows rows = {{masks ? "Class" : "Label", masks ? "Pixels" : "Samples", "Precision", "Recall"}};
  if (masks) rows.front().emplace_back("IoU");
  for (const ClassResult& each : classes) {
    rows.push_back({each.name, FormatCount(each.samples), fmt::format("{:.3f}", each.precision),
                    fmt::format("{:.3f}", each.recall)});
    if (each.iou) rows.back().push_back(fmt::format("{:.3f}", *each.iou));
  }
  PrintTable(rows, 1);
}

void PrintTargets(const std::vector<TargetResult>& targets) {
  constexpr size_t kMost = 32;
  Rows rows = {{"Target", "MAE", "RMSE", "R2"}};
  for (size_t i = 0; i < std::min(targets.size(), kMost); ++i) {
    const TargetResult& each = targets[i];
    rows.push_back({each.name, fmt::format("{:.5g}", each.mae), fmt::format("{:.5g}", each.rmse),
                    fmt::format("{:.4f}", each.r2)});
  }
  PrintTable(rows, 1);
  if (targets.size() > kMost) fmt::print("(--json has all {})\n", targets.size());
}

}  // namespace

int Test(const Arguments& arguments) {
  const Model model = Model::Load(arguments.file, {.device = arguments.device,
                                                   .overrides = arguments.overrides,
                                                   .threads_per_batch = INT32_MAX,
                                                   .encoding = arguments.encoding,
                                                   .texts = arguments.init.texts,
                                                   .targets = arguments.init.targets,
                                                   .table = arguments.init.table});
  const std::string data = arguments.inputs.empty() ? "" : arguments.inputs.front();
  const Report report =
      arguments.test_answers ? model.TestAnswers(data) : model.Test(data, arguments.labels);
  const std::vector<ColumnImportance> importances =
      arguments.importance ? model.MeasureImportance(data) : std::vector<ColumnImportance>();
  if (arguments.json) {
    Json json = Json::parse(report.ToJson());
    for (const auto& [column, increase] : importances)
      json["importance"].push_back({{"column", column}, {"increase", increase}});
    fmt::print("{}\n", ToLine(json));
    return 0;
  }
  fmt::print("{}\n", report.ToString());
  if (report.classes.empty() && report.targets.empty()) return 0;
  fmt::print("\n");
  if (report.classes.empty()) {
    PrintTargets(report.targets);
  } else if (report.classes.front().iou || report.classes.front().taken_for.empty()) {
    PrintWithoutConfusion(report.classes);
  } else {
    PrintClasses(report.classes);
  }
  if (importances.empty()) return 0;
  Rows rows = {{"Column", report.targets.empty() ? "Log loss rises by" : "RMSE rises by"}};
  for (const auto& [column, increase] : importances)
    rows.push_back({column, fmt::format("{:.4g}", increase)});
  fmt::print("\n");
  PrintTable(rows, 1);
  return 0;
}

}  // namespace singa::cli
