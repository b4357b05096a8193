// Whole runs on a GPU, simulated or real.

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "singa/job/inspect.h"
#include "singa/job/model.h"
#include "support/command.h"
#include "support/gpus.h"
#include "support/reports.h"
#include "support/tiny_job.h"

namespace singa::test {
namespace {

/// The parameter is the module that stands behind "cuda:0".
class GpuRun : public TinyJob, public testing::WithParamInterface<const char*> {
 protected:
  GpuRun() { device = "cuda:0"; }
  void SetUp() override { SINGA_NEED_DEVICE(device); }

 private:
  ScopedVariable module_{"SINGA_CUDA_MODULE", ModulePath(GetParam()).c_str()};
};
INSTANTIATE_TEST_SUITE_P(On, GpuRun, testing::Values("simulated_cuda", "singa_cuda"),
                         [](const auto& module) { return module.param; });

/// Adam would turn the rounding noise in the gradient of a bias before batch norm into full steps.
const Strings float32 = {"precision=kFloat32", "updater.type=kSGD", "updater.momentum=0.9"};

TEST_P(GpuRun, ReportsWhatTheCpuReports) {
  Train(float32);
  EXPECT_EQ(notices, "");
  device = "cpu";
  Train(float32, {.folder = "cpu"});
  ExpectSameReports("run", "cpu");
}

TEST_P(GpuRun, LearnsAndResumesToTheSameBitsInEachPrecision) {
  for (const std::string precision : {"kFloat32", "kTF32", "kBF16"}) {
    SCOPED_TRACE(precision);
    const Strings settings = {"precision=" + precision, "deterministic=true", "validate_freq=5",
                              "updater.accumulate=2"};
    const RunResult whole = Train(settings, {.folder = precision});
    EXPECT_GT(MetricOf(whole.test, "accuracy"), 0.8);
    TrainUntil(7, settings, ExistingRun::kOverwrite);
    Resume(settings);
    EXPECT_EQ(notices, "");
    EXPECT_TRUE(SameResults("run", precision));
    // The model folds batch norm, which moves where the precision rounds.
    const Report folded = Model::Load("run", {.device = {.name = device}}).Test();
    EXPECT_NEAR(MetricOf(folded, "loss"), MetricOf(whole.test, "loss"),
                precision == "kFloat32" ? 1e-6 : 1e-2);
  }
}

TEST_P(GpuRun, ARunAndItsModelMoveBetweenDevices) {
  const RunResult whole = Train(float32, {.folder = "whole"});
  TrainUntil(7, float32);
  device = "cpu";
  EXPECT_NEAR(MetricOf(Resume(float32).test, "loss"), MetricOf(whole.test, "loss"), 1e-5);
  EXPECT_TRUE(Says(notices, {"on cuda:0 (", "goes on with 50 training samples on cpu"}));

  const std::vector<float> images = Images("new", 11).ToFloats();
  const std::vector<float> on_cpu = Model::Load("run").Predict(images);
  const std::vector<float> on_gpu =
      Model::Load("run", {.device = {.name = "cuda:0"}}).Predict(images);
  ASSERT_EQ(on_gpu.size(), 33U);
  for (size_t i = 0; i < on_gpu.size(); ++i) EXPECT_NEAR(on_gpu[i], on_cpu[i], 1e-5);
}

TEST_P(GpuRun, ALossThatIsNotFiniteIsNeverReportedOrSaved) {
  TrainUntil(5);
  const auto good = Fingerprint("run/checkpoint");
  for (const char* event :
       {"disp_freq=1", "disp_freq=0", "validate_freq=7", "train_steps=7", "checkpoint_freq=7"}) {
    EXPECT_TRUE(Fails([&] { Resume({"updater.learning_rate.base_lr=1e38", event}); },
                      {"step 6: the loss is not finite", "first in layer \"conv\""}))
        << event;
    EXPECT_EQ(Fingerprint("run/checkpoint"), good) << event;
    EXPECT_FALSE(Says(ReadFile("run/metrics.jsonl"), {"null"})) << event;
  }
}

TEST_P(GpuRun, BenchTimesReplayedSteps) {
  const auto bench = [](const std::string& options) {
    const Outcome outcome = Singa("bench job.conf --device cuda:0 --seconds 0 --json" + options);
    EXPECT_EQ(outcome.err, "");
    return nlohmann::json::parse(outcome.out);
  };
  EXPECT_EQ(bench(" --layers --set precision=kBF16").at("replayed"), true);
  EXPECT_EQ(bench(" --set optimize.replay=false").at("replayed"), false);
}

using TuringGpu = TinyJob;

TEST_F(TuringGpu, TrainsAndTestsItselfInFloat32) {
  SINGA_NEED_DEVICE("simulated");
  const Launch t4{
      {"SINGA_CUDA_MODULE=" + ModulePath("simulated_cuda"), "SINGA_SIMULATOR_CAPABILITY=75"}};
  const Outcome run = Singa("train job.conf --device cuda:0 --set precision=kBF16", t4);
  EXPECT_EQ(run.status, 0) << run.err;
  EXPECT_TRUE(Says(run.err, {"cuda:0 computes in float32, as a Simulated GPU has no bf16"}));
  const Outcome test =
      Singa("devices --self-test --quick --device cuda:0 --only ops:Attention", t4);
  EXPECT_EQ(test.status, 0) << test.out;
  EXPECT_EQ(test.out.find("bf16"), std::string::npos) << test.out;
}

using FailingGpu = TinyJob;

TEST_F(FailingGpu, AFaultOrAFullMemoryEndsTheRunWithOneMessage) {
  SINGA_NEED_DEVICE("simulated");
  const std::map<std::string, std::string> faults = {
      {"SINGA_SIMULATOR_FAULT=crash_convolution", "cudaErrorIllegalAddress"},
      {"SINGA_SIMULATOR_MEMORY_MB=33", "out of memory: "}};
  for (const auto& [fault, message] : faults) {
    const Outcome outcome = Singa(
        "train job.conf --device cuda:0 --overwrite --set layer.data.store_conf.batchsize=4000",
        {{"SINGA_CUDA_MODULE=" + ModulePath("simulated_cuda"), fault}});
    EXPECT_EQ(outcome.status, 1);
    EXPECT_TRUE(Says(Split(outcome.err).back(), {"singa: error: ", message}));
  }
}

}  // namespace
}  // namespace singa::test
