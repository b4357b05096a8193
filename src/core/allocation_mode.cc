#include "singa/core/allocation_mode.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>

#include "core/registry.h"

namespace singa {
namespace {

constexpr std::string_view kGpuPrefix = "cuda:";

GpuSurvey Survey(SurveyDepth depth) { return DeviceRegistry().Find("cuda").survey(depth); }

bool IsUsable(const GpuInfo& gpu) { return gpu.obstacle.empty(); }

/// Why a survey found no usable GPU.
std::string Obstacles(const GpuSurvey& survey) {
  std::vector<std::string> reasons = survey.missing;
  for (const GpuInfo& gpu : survey.gpus) reasons.push_back(gpu.name + " " + gpu.obstacle);
  return fmt::format("{}", fmt::join(reasons, "; "));
}

AllocationMode ChooseBest(const NoticeCallback& on_notice) {
  const GpuSurvey survey = Survey(SurveyDepth::kQuick);
  const auto gpu = std::ranges::find_if(survey.gpus, IsUsable);
  if (gpu == survey.gpus.end()) {
    if (on_notice) on_notice("device \"auto\" is the cpu, because " + Obstacles(survey));
    return AllocationMode::CPU();
  }
  if (on_notice) on_notice(fmt::format("device \"auto\" is {} ({})", gpu->name, gpu->model));
  return AllocationMode::SingleGPU(static_cast<int>(gpu - survey.gpus.begin()));
}

/// Reads "0,1,2".
std::optional<std::vector<int>> ParseIndices(std::string_view text) {
  std::vector<int> indices;
  const char* const end = text.data() + text.size();
  for (const char* next = text.data();; ++next) {
    const auto [stop, error] = std::from_chars(next, end, indices.emplace_back());
    if (error != std::errc() || (stop != end && *stop != ',')) return std::nullopt;
    if (stop == end) return indices;
    next = stop;
  }
}

}  // namespace

GpuSurvey SurveyGpus() { return Survey(SurveyDepth::kFull); }

AllocationMode::AllocationMode(Kind kind, std::vector<int> gpus)
    : kind_(kind), gpus_(std::move(gpus)) {
  for (const int index : gpus_) {
    Require(index >= 0, "there is no GPU {}; they count from 0", index);
    Require(std::ranges::count(gpus_, index) == 1, "{} names GPU {} twice", ToString(), index);
  }
}

AllocationMode AllocationMode::Parse(std::string_view text, const NoticeCallback& on_notice) {
  if (text == "auto") return ChooseBest(on_notice);
  if (text == "cpu") return CPU();
  if (text == "cuda") return SingleGPU(0);
  if (text == "cuda:all") return MultiGPU();
  if (text == "cluster") return Cluster();
  if (text.starts_with(kGpuPrefix)) {
    if (const auto indices = ParseIndices(text.substr(kGpuPrefix.size()))) {
      return indices->size() == 1 ? SingleGPU(indices->front()) : MultiGPU(*indices);
    }
  }
  Fail(R"(there is no device "{}"; write "cpu", "cuda:0" for the first GPU, or "auto")", text);
}

std::string AllocationMode::ToString() const {
  if (kind_ == Kind::kCPU) return "cpu";
  if (kind_ == Kind::kCluster) return "cluster";
  return gpus_.empty() ? "cuda:all" : fmt::format("{}{}", kGpuPrefix, fmt::join(gpus_, ","));
}

std::vector<std::string> AllocationMode::LocalDevices() const {
  if (kind_ == Kind::kCPU) return {"cpu"};
  const GpuSurvey survey =
      Survey(kind_ == Kind::kCluster ? SurveyDepth::kQuick : SurveyDepth::kEveryObstacle);
  std::vector<std::string> names;
  for (const GpuInfo& gpu : survey.gpus) {
    if (IsUsable(gpu)) names.push_back(gpu.name);
  }
  if (names.empty() && kind_ == Kind::kCluster) return {"cpu"};
  Require(!names.empty(), "cannot use {}: {}", ToString(), Obstacles(survey));
  if (gpus_.empty()) return names;

  std::vector<std::string> chosen;
  for (const size_t index : gpus_) {
    Require(index < survey.gpus.size(), "cannot use {}{}: there is no such device, only {}",
            kGpuPrefix, index, ListSome(names));
    const GpuInfo& gpu = survey.gpus[index];
    Require(IsUsable(gpu), "cannot use {}: it {}", gpu.name, gpu.obstacle);
    chosen.push_back(gpu.name);
  }
  return chosen;
}

}  // namespace singa
