// The command that lists the devices.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstdlib>

#include "cli/commands.h"
#include "cli/format.h"
#include "singa/core/allocation_mode.h"

namespace singa::cli {
namespace {

std::string CapabilityOf(const GpuInfo& gpu) {
  return fmt::format("{}.{}", gpu.capability / 10, gpu.capability % 10);
}

Json ToJson(const GpuInfo& gpu) {
  Json json = {{"name", gpu.name},
               {"model", gpu.model},
               {"capability", CapabilityOf(gpu)},
               {"memory_bytes", gpu.memory_bytes},
               {"usable", gpu.obstacle.empty()}};
  if (!gpu.obstacle.empty()) json["obstacle"] = gpu.obstacle;
  return json;
}

std::string Describe(const GpuInfo& gpu) {
  if (!gpu.obstacle.empty()) {
    return fmt::format("{}{}unusable: it {}", gpu.model, gpu.model.empty() ? "" : ", ",
                       gpu.obstacle);
  }
  return fmt::format("{}, compute capability {}, {:.1f} GiB", gpu.model, CapabilityOf(gpu),
                     static_cast<double>(gpu.memory_bytes) / (1 << 30));
}

}  // namespace

int Devices(const Arguments& arguments) {
  if (arguments.self_test) return TestDevices(arguments);
  const std::string cpu = Device::Open({.name = "cpu"})->description();
  const GpuSurvey survey = SurveyGpus();
  const std::string chosen = AllocationMode::Parse("auto").ToString();
  if (arguments.json) {
    Json json = {{"cpu", cpu},
                 {"gpus", Json::array()},
                 {"software", survey.software},
                 {"missing", survey.missing},
                 {"auto", chosen}};
    for (const GpuInfo& gpu : survey.gpus) json["gpus"].push_back(ToJson(gpu));
    fmt::print("{}\n", ToLine(json));
    return 0;
  }
  std::vector<std::vector<std::string>> rows = {{"cpu", cpu}};
  for (const GpuInfo& gpu : survey.gpus) rows.push_back({gpu.name, Describe(gpu)});
  for (const std::string& missing : survey.missing) rows.push_back({"no GPU", missing});
  if (!survey.software.empty()) {
    rows.push_back({"software", fmt::format("{}", fmt::join(survey.software, ", "))});
  }
  rows.push_back({"auto", chosen});
  const char* const variable = std::getenv("SINGA_DEVICE");
  const std::string preset = variable != nullptr ? variable : "";
  if (!preset.empty()) rows.push_back({"default", preset + ", from SINGA_DEVICE"});
  PrintTable(rows, 2);
  return 0;
}

}  // namespace singa::cli
