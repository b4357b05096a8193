#include "singa/tools/self_test.h"

#include <algorithm>

#include "core/text.h"
#include "tools/self_test/catalog.h"

namespace singa::internal {
namespace {

using self_test::Catalog;

struct Group {
  const char* name;
  std::vector<void (*)(Catalog&)> parts;
};

const std::vector<Group>& Groups() {
  static const std::vector<Group> groups = {
      {"ops",
       {self_test::AddTransferChecks, self_test::AddElementwiseChecks, self_test::AddProductChecks,
        self_test::AddSoftmaxChecks, self_test::AddAttentionChecks, self_test::AddLayerChecks,
        self_test::AddUpdaterChecks, self_test::AddSumChecks}},
      {"fusion", {self_test::AddFusionChecks, self_test::AddSharedMemoryChecks}},
      {"replay", {self_test::AddReplayChecks}},
      {"training", {self_test::AddTrainingChecks}}};
  return groups;
}

}  // namespace

struct SelfTest::State {
  self_test::Rig rig;
  std::vector<SelfTestCheck> checks = {};
  std::vector<self_test::Measure> measures = {};  ///< One per check.
};

SelfTest::SelfTest(const SelfTestOptions& options)
    : state_(std::make_unique<State>(State{self_test::Rig(options.device)})) {
  const size_t colon = options.only.find(':');
  const std::string wanted = options.only.substr(0, colon);
  const std::string text = colon == std::string::npos ? "" : options.only.substr(colon + 1);
  std::vector<std::string> names;
  const Catalog empty(options.device, options.quick);
  for (const Group& group : Groups()) {
    names.emplace_back(group.name);
    if (!options.only.empty() && wanted != group.name) continue;
    Catalog catalog = empty;
    for (const auto add : group.parts) add(catalog);
    for (const self_test::Check& check : catalog.checks()) {
      if (check.name.find(text) == std::string::npos) continue;
      state_->checks.push_back({group.name, check.name, check.precision, check.limit});
      state_->measures.push_back(check.measure);
    }
  }
  Require(options.only.empty() || std::ranges::count(names, wanted) > 0,
          "the self-test has no group \"{}\"; {}", wanted, Suggest(wanted, names));
  Require(!state_->checks.empty(), "no check of the group {} on {} has \"{}\" in its name", wanted,
          options.device, text);
}

SelfTest::~SelfTest() = default;

std::span<const SelfTestCheck> SelfTest::checks() const { return state_->checks; }

SelfTestResult SelfTest::Run(size_t index) {
  Require(index < checks().size(), "there is no check {}, only {}", index, checks().size());
  const SelfTestCheck& check = checks()[index];
  try {
    const self_test::Difference worst = state_->measures[index](state_->rig, check.precision);
    SelfTestResult result{.passed = worst.error <= check.limit};
    if (std::isfinite(worst.error)) result.error = worst.error;
    if (!result.passed) result.fault = worst.where;
    return result;
  } catch (const std::exception& error) {
    return {.fault = error.what()};
  }
}

bool SelfTest::DeviceWorks() {
  try {
    state_->rig.Shared(Precision::kFloat32)->Synchronize();
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace singa::internal
