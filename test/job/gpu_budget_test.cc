// What jobs take on a GPU: their launches, their kinds of product and their memory.

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "singa/job/inspect.h"
#include "support/command.h"
#include "support/gpus.h"
#include "support/tiny_job.h"

namespace singa::test {
namespace {

/// Its GPU computes nothing, so that jobs can keep their sizes.
class GpuBudget : public TinyJob {
 protected:
  void SetUp() override { SINGA_NEED_DEVICE("simulated:0"); }

  static std::string BenchJobPath(const std::string& name) {
    return SINGA_SOURCE_DIR "/bench/jobs/" + name + ".conf";
  }
  static Job InBf16(const std::string& name, Strings overrides = {}) {
    overrides.emplace_back("precision=kBF16");
    return Job::FromFile(BenchJobPath(name), overrides);
  }

  /// Returns the launches of a replayed step, which must multiply only aligned bfloat16.
  static int64_t LaunchesOf(const Job& job) {
    const simulator::Counters before = SimulatorCounters();
    EXPECT_TRUE(BenchJob(job, {.name = "cuda:0"}, {}, {.duration{}}).replayed);
    const simulator::Counters after = SimulatorCounters();
    EXPECT_EQ(after.float_products, before.float_products);
    EXPECT_EQ(after.unaligned_products, before.unaligned_products);
    return (after.graph_nodes - before.graph_nodes) /
           std::max<int64_t>(1, after.graph_launches - before.graph_launches);
  }

 private:
  ScopedVariable module_{"SINGA_CUDA_MODULE", ModulePath("simulated_cuda").c_str()};
  ScopedVariable idle_{"SINGA_SIMULATOR_FAULT", "idle"};
};

TEST_F(GpuBudget, AStepOfGpt2HasAtMost450LaunchesWithEitherVocabulary) {
  for (const char* name : {"gpt2", "gpt2_small"}) {
    const int64_t launches = LaunchesOf(InBf16(name));
    RecordProperty(name, static_cast<int>(launches));
    EXPECT_LE(launches, 450) << name;
    EXPECT_GT(launches, 12 * 12) << name << " has at least as many products";
  }
}

TEST_F(GpuBudget, FrozenWeightsCostNoLaunchInAStep) {
  // Each of the two more layers has a product each way, and nothing else.
  const auto launches = [](int frozen) {
    return LaunchesOf(Job::FromString(fmt::format(R"(train_steps: 9 precision: kBF16 neuralnet {{
        layer {{ type: kRandomInput store_conf {{ batchsize: 8 shape: 16 }} }}
        layer {{ type: kInnerProduct innerproduct_conf {{ num_output: 16 }} }}
        layer {{ repeat: {} layer {{ type: kInnerProduct frozen: true innerproduct_conf {{ num_output: 16 }} }} }}
        layer {{ type: kSoftmaxLoss }} }})",
                                                  frozen)));
  };
  EXPECT_EQ(launches(3) - launches(1), 2 * 2);
}

TEST_F(GpuBudget, ACheckWithoutAGpuFindsTheSizesOfOneWithIt) {
  for (const char* name : {"gpt", "resnet20", "lstm"}) {
    const JobSummary built = CheckJob(InBf16(name), {.name = "cuda:0"});
    const JobSummary sized = CheckJobForGpu(InBf16(name), size_t{8} << 30);
    EXPECT_EQ(sized.param_bytes, built.param_bytes) << name;
    // Only the workspaces differ.
    EXPECT_NEAR(sized.activation_bytes, built.activation_bytes, 0.1 * built.activation_bytes)
        << name;
    EXPECT_EQ(sized.shortage, "") << name;
  }
}

TEST_F(GpuBudget, AJobWhoseTensorsFitAGpuThatIsHereStillNeedsRoomForItsLibraries) {
  const ScopedVariable memory("SINGA_SIMULATOR_MEMORY_MB", "1000");
  const Outcome outcome = Singa("check " + BenchJobPath("mlp") + " --device cuda:0");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_TRUE(Says(outcome.err, {"the job needs 1.5 GiB on a GPU"}));
}

TEST_F(GpuBudget, CheckSaysWhetherAJobFitsAGpuThatIsNotHere) {
  const std::string check = "check " + BenchJobPath("gpt2") + " --set precision=kBF16 --gpu-gib ";
  const Outcome fits = Singa(check + "24 --json");
  EXPECT_EQ(fits.status, 0) << fits.err;
  // An H100 gives this job's tensors 9.9 GiB.
  EXPECT_NEAR(nlohmann::json::parse(fits.out)["memory_bytes"]["gpu_peak"].get<double>() / 0x1p30,
              12, 1.5);
  const Outcome too_small = Singa(check + "8");
  EXPECT_EQ(too_small.status, 1);
  EXPECT_TRUE(Says(too_small.out, {"GiB of 8.0 GiB"}));
  EXPECT_TRUE(Says(too_small.err, {"the job needs", "on a GPU, which has 8", "recompute"}));

  const Outcome here = Singa("check " + BenchJobPath("gpt2") + " --device cuda:0",
                             {{"SINGA_SIMULATOR_MEMORY_MB=512"}});
  EXPECT_EQ(here.status, 1);
  EXPECT_TRUE(Says(here.err, {"the job needs", "on a GPU, which has 512"}));
}

}  // namespace
}  // namespace singa::test
