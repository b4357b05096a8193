// `singa devices`, and its self-test on the CPU, on simulated GPUs and on a real one.

#include <nlohmann/json.hpp>

#include <set>

#include "data/format.h"
#include "net/layer_registry.h"
#include "singa/job.pb.h"
#include "singa/tools/self_test.h"
#include "support/assertions.h"
#include "support/command.h"
#include "support/gpus.h"

namespace singa::test {
namespace {

using Json = nlohmann::json;

const std::string simulated_module = ModulePath("simulated_cuda");
const std::string real_module = ModulePath("singa_cuda");

Launch With(std::string_view module, Strings environment = {}) {
  environment.push_back("SINGA_CUDA_MODULE=" + std::string(module));
  return {.environment = environment};
}

/// The rows of a self-test's result, each as "<check> in <precision>".
struct Verdicts {
  std::set<std::string> passed;
  std::map<std::string, Json> failed;

  Verdicts(const Outcome& outcome, int status) {
    EXPECT_EQ(outcome.status, status) << outcome.err;
    const Json json = Json::parse(outcome.out);
    for (const Json& row : json.at("checks")) {
      const std::string name =
          row.at("check").get<std::string>() + " in " + row.at("precision").get<std::string>();
      if (row.at("passed")) {
        passed.insert(name);
      } else {
        failed[name] = row;
      }
    }
    EXPECT_EQ(json.at("passed"), failed.empty());
    EXPECT_EQ(json.at("num_passed"), passed.size());
    EXPECT_EQ(json.at("num_failed"), failed.size());
  }
};

TEST(Devices, SaysWhatIsMissingWithoutTheModule) {
  const Launch launch = With("no_such_module.so");
  const Outcome listing = Singa("devices", launch);
  EXPECT_EQ(listing.status, 0);
  EXPECT_TRUE(Says(listing.out, {"cpu (", "no GPU", "no_such_module.so, is missing"}));
  EXPECT_EQ(Json::parse(Singa("devices --json", launch).out).at("auto"), "cpu");
  const Outcome test = Singa("devices --self-test", launch);
  EXPECT_EQ(test.status, 2);
  EXPECT_TRUE(Says(test.err, {"no_such_module.so, is missing"}));
}

TEST(Devices, RefusesBadOptions) {
  for (const auto& [arguments, message] : std::map<std::string, std::string>{
           {"--quick", "--self-test"},
           {"--self-test --device tpu", "there is no device \"tpu\""},
           {"--self-test --device cpu --only repaly", "did you mean \"replay\"?"},
           {"--self-test --device cpu --only ops:Nothing", "has \"Nothing\" in its name"}}) {
    const Outcome outcome = Singa("devices " + arguments);
    EXPECT_EQ(outcome.status, 2) << arguments;
    EXPECT_EQ(outcome.out, "") << arguments;
    EXPECT_TRUE(Says(outcome.err, {message}));
  }
}

TEST(Devices, SelfTestCoversEveryBuiltInLayer) {
  const internal::SelfTest test({.device = "cuda:0", .quick = true, .only = "ops"});
  std::string names;
  for (const internal::SelfTestCheck& check : test.checks()) names += check.name + ",";
  for (int type = LayerType_MIN; type <= LayerType_MAX; ++type) {
    if (!LayerType_IsValid(type) || !LayerRegistry().Contains(LayerType_Name(type))) continue;
    // These differ from kRandomInput only on the host.
    if (type != kRandomInput &&
        std::ranges::count(data::Formats(), type, &data::DataFormat::type) > 0)
      continue;
    // These only copy.
    if (type == kCSVOutput || type == kRecordOutput || type == kCharRNNOutput || type == kFeedback)
      continue;
    EXPECT_TRUE(Says(names, {LayerType_Name(type) + ","}));
  }
}

TEST(Devices, CpuPassesTheQuickSelfTest) {
  const Outcome outcome = Singa("devices --self-test --quick --device cpu");
  EXPECT_EQ(outcome.status, 0) << outcome.out << outcome.err;
  EXPECT_TRUE(Says(outcome.out, {"Verdict", "\nops ", "\nfusion ", "\nreplay ", "\ntraining ",
                                 " passed and 0 failed"}));
  EXPECT_FALSE(Says(outcome.out, {"bf16"}));
}

TEST(Devices, ACheckThatTakesTooLongIsKilledAndTheNextOneStarts) {
  const Verdicts verdicts(
      Singa("devices --self-test --json --device cpu --only ops:large --timeout 0"), 1);
  EXPECT_GT(verdicts.failed.size(), 2U);
  for (const auto& [name, row] : verdicts.failed) {
    EXPECT_TRUE(Says(row.at("fault"), {"killed after 0 s"})) << name;
  }
}

class SimulatedDevices : public testing::Test {
 protected:
  void SetUp() override {
    if (simulated_module.empty()) GTEST_SKIP() << "this build has no CUDA";
  }

  static Launch Faulty(const std::string& fault) {
    return With(simulated_module, {"SINGA_SIMULATOR_FAULT=" + fault});
  }

  static Verdicts Failing(const std::string& fault, const std::string& only) {
    return {
        Singa("devices --self-test --quick --json --device cuda:0 --only " + only, Faulty(fault)),
        1};
  }
};

TEST_F(SimulatedDevices, AreListed) {
  const Outcome outcome = Singa("devices", With(simulated_module));
  EXPECT_EQ(outcome.status, 0);
  EXPECT_TRUE(Says(outcome.out,
                   {"cpu (", "\ncuda:0 ", "\ncuda:1 ", "capability 9.0, 80.0 GiB", "cuDNN 9."}));
  const Json json = Json::parse(Singa("devices --json", With(simulated_module)).out);
  ASSERT_EQ(json.at("gpus").size(), 2U);
  EXPECT_EQ(json.at("gpus")[1].at("name"), "cuda:1");
  EXPECT_EQ(json.at("gpus")[1].at("usable"), true);
  EXPECT_EQ(json.at("missing"), Json::array());
  EXPECT_EQ(json.at("auto"), "cuda:0");
}

TEST_F(SimulatedDevices, WithoutAUsableOneBothCommandsSayWhy) {
  for (const auto& [launch, reason] : std::vector<std::pair<Launch, std::string>>{
           {With(simulated_module, {"SINGA_SIMULATOR_GPUS=0"}), "driver finds no device"},
           {Faulty("no_driver"), "driver"},
           {Faulty("old_driver"), "driver is too old"},
           {With(simulated_module, {"SINGA_SIMULATOR_CAPABILITY=70"}),
            "has compute capability 7.0"}}) {
    const Outcome listing = Singa("devices", launch);
    EXPECT_EQ(listing.status, 0);
    EXPECT_TRUE(Says(listing.out, {reason, "\nauto      cpu\n"}));
    const Outcome test = Singa("devices --self-test", launch);
    EXPECT_EQ(test.status, 2);
    EXPECT_TRUE(Says(test.err, {reason}));
  }
}

TEST_F(SimulatedDevices, PassTheQuickSelfTest) {
  const Outcome outcome =
      Singa("devices --self-test --quick --device cuda:1", With(simulated_module));
  EXPECT_EQ(outcome.status, 0) << outcome.out << outcome.err;
  EXPECT_TRUE(Says(outcome.out, {"replayed residual net", "TF32", "bf16", " passed and 0 failed"}));
}

TEST_F(SimulatedDevices, AreAllTestedByDefault) {
  const Outcome outcome = Singa("devices --self-test --only ops:Readback", With(simulated_module));
  EXPECT_EQ(outcome.status, 0);
  EXPECT_TRUE(Says(outcome.out, {"Testing cuda:0", "Testing cuda:1", "2 passed and 0 failed"}));
}

TEST_F(SimulatedDevices, AProductThatIsOffByFivePercentFailsInEveryPrecision) {
  const Verdicts verdicts = Failing("wrong_gemm", "ops:odd");
  for (const std::string precision : {"float32", "TF32", "bf16"}) {
    const Json& row = verdicts.failed.at("MatMul, odd sizes in " + precision);
    EXPECT_NEAR(row.at("error"), 0.05, 0.015);
    EXPECT_TRUE(Says(row.at("fault"), {"c (k = 19, ", "element ["}));
    EXPECT_TRUE(verdicts.failed.contains("kInnerProduct, odd sizes, ReLU in " + precision));
  }
  EXPECT_EQ(verdicts.failed.size(), 6U);
  EXPECT_TRUE(verdicts.passed.contains("kBatchNorm, odd sizes, residual, ReLU in bf16"));
}

TEST_F(SimulatedDevices, AStickyFaultSpoilsOnlyTheChecksThatCauseIt) {
  const Verdicts verdicts = Failing("crash_convolution", "ops:NaN");
  EXPECT_EQ(verdicts.failed.size(), 3U);
  for (const auto& [name, row] : verdicts.failed) {
    EXPECT_TRUE(name.starts_with("kConvolution")) << name;
    EXPECT_TRUE(Says(row.at("fault"), {"on cuda:0, ", "illegal"}));
  }
  EXPECT_TRUE(verdicts.passed.contains("kInnerProduct, NaN, ReLU in float32"));
}

TEST_F(SimulatedDevices, StepsThatCannotBeRecordedFailTheReplayChecks) {
  const Verdicts verdicts = Failing("no_capture", "replay:de");
  EXPECT_EQ(verdicts.failed.size(), 3U);
  for (const auto& [name, row] : verdicts.failed) {
    EXPECT_TRUE(name.starts_with("replayed dense net")) << name;
    EXPECT_TRUE(Says(row.at("fault"), {"was not replayed", "kernel by kernel"}));
  }
  EXPECT_TRUE(verdicts.passed.contains("two deterministic runs in bf16"));
}

TEST(Devices, ARealGpuPassesTheQuickSelfTest) {
  if (real_module.empty()) GTEST_SKIP() << "this build has no CUDA";
  const Json listing = Json::parse(Singa("devices --json", With(real_module)).out);
  const std::string device = listing.at("auto");
  if (device == "cpu") GTEST_SKIP() << "there is no usable GPU: " << listing.at("missing");
  const Outcome outcome =
      Singa("devices --self-test --quick --device " + device, With(real_module));
  EXPECT_EQ(outcome.status, 0) << outcome.out << outcome.err;
}

}  // namespace
}  // namespace singa::test
