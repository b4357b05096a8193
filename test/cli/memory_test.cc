// How much memory a job takes, what `singa check` says of that, and what happens without enough.

#include <fmt/core.h>
#include <nlohmann/json.hpp>
#include <sys/resource.h>

#include "cluster/cluster_job.h"
#include "core/system/resource_limits.h"

namespace singa::test {
namespace {

class Memory : public ClusterJob {
 protected:
  void SetUp() override {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    GTEST_SKIP() << "a sanitizer takes memory and address space of its own";
#endif
  }

  /// An MLP whose hidden layers are all that wide, on `input`.
  static void WriteMlp(const std::string& input, int64_t width, int layers) {
    WriteFile("job.conf", fmt::format(R"(train_steps: 2 checkpoint_freq: 1 checkpoint_keep: 2
        updater {{ type: kAdamW }} neuralnet {{ layer {{ name: "data" {} }}
          layer {{ repeat: {} layer {{ type: kInnerProduct innerproduct_conf {{ num_output: {} }} }}
                  layer {{ type: kReLU }} }}
          layer {{ type: kInnerProduct innerproduct_conf {{ num_output: 10 }} }}
          layer {{ type: kSoftmaxLoss }} }})",
                                      input, layers, width));
  }

  struct Measured {
    std::string out;
    double peak = 0;  ///< Of the largest process.
  };

  static Measured Measure(const std::string& line) {
    const Outcome outcome = Singa(line + " --threads 1 --device cpu",
                                  {.environment = {"LD_PRELOAD=" SINGA_PEAK_MODULE}});
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    Measured measured{outcome.out};
    for (const std::string& row : Split(outcome.err)) {
      if (row.starts_with("VmHWM:"))
        measured.peak = std::max(measured.peak, 1024 * std::stod(row.substr(6)));
    }
    return measured;
  }

  static double Predicted(const Measured& check) {
    return nlohmann::json::parse(check.out).at("memory_bytes").at("process_peak");
  }

  static constexpr const char* kRandom =
      "type: kRandomInput store_conf { shape: 200 batchsize: 8 std_value: 255 }";
};

TEST_F(Memory, PredictingALongerTextTakesNoMore) {
  // The results of one window take 16 MB.
  std::string window;
  for (int i = 0; i < 64; ++i) window += "65535 ";
  WriteFile("short.txt", window + window);
  WriteFile("long.txt", window + window + window + window + window + window + window + window);
  WriteFile("job.conf", R"(train_steps: 0 neuralnet {
      layer { type: kTextInput store_conf { path: "long.txt" batchsize: 1 } text_conf { unit: kNumbers } }
      layer { type: kEmbedding embedding_conf { feature_dim: 4 } }
      layer { type: kDense } layer { type: kSoftmaxLoss } })");
  Measure("train job.conf -o run");
  EXPECT_LT(Measure("predict run long.txt --top 1").peak,
            Measure("predict run short.txt --top 1").peak + 20e6);
}

TEST_F(Memory, CheckForeseesThePeakOfTrainingSavingAndResumingWithoutTakingIt) {
  WriteMlp(kRandom, 1536, 5);
  const Measured check = Measure("check job.conf --json");
  const double alone = Measure("train job.conf -o run").peak;
  EXPECT_NEAR(Predicted(check), alone, 0.15 * alone);
  EXPECT_LT(check.peak, alone / 3);
  EXPECT_NEAR(Measure("train job.conf -o run --resume --set train_steps=3").peak, alone,
              0.1 * alone);

  const std::string split = " --set cluster.nworkers_per_group=2 --set neuralnet.partition_dim=1";
  const double half = Measure("train job.conf -o split" + split).peak;
  EXPECT_LT(half, 0.75 * alone);
  EXPECT_NEAR(Predicted(Measure("check job.conf --json" + split)), half, 0.15 * half);
}

TEST_F(Memory, ThePeakIncludesTheData) {
  WriteFile("images", Idx(kIdxByte, {6000, 100, 100}, std::string(size_t{6000} * 100 * 100, 1)));
  WriteFile("labels", Idx(kIdxByte, {6000}, std::string(6000, 1)));
  WriteMlp("type: kIdxInput store_conf { path: 'images' label_path: 'labels' batchsize: 8 }", 8, 1);
  const double peak = Measure("train job.conf -o run").peak;
  EXPECT_NEAR(Predicted(Measure("check job.conf --json")), peak, 0.15 * peak);
}

TEST_F(Memory, AJobThatCannotFitIsRefusedBeforeItStartsUnlessTheUserInsists) {
  constexpr int64_t kRows = 1 << 20;
  WriteMlp(fmt::format("type: kRandomInput store_conf {{ shape: 1 batchsize: {} }}", kRows),
           static_cast<int64_t>(2 * PhysicalMemoryBytes() / sizeof(float) / kRows), 1);
  const std::string job = " job.conf --device cpu";
  for (const std::string& line : {"check" + job, "train -o run" + job, "bench" + job,
                                  "train -o run --set cluster.nworkers_per_group=8" + job})
    EXPECT_TRUE(Ended(Singa(line), 1, {"the job needs ", "--overcommit"})) << line;
  EXPECT_FALSE(fs::exists("run"));
  EXPECT_EQ(Singa("check --overcommit" + job).status, 0);
  // It then comes as far as asking for its activations, which no single block can hold.
  EXPECT_TRUE(Ended(Singa("train --overcommit" + job), 1, {"out of memory: ", "requested"}));
}

TEST_F(Memory, UnderAnyLimitOnAddressSpaceTrainingEndsOrSaysWhy) {
  WriteMlp(kRandom, 1024, 3);
  std::vector<int> statuses;
  for (int mib = 110; mib <= 350; mib += 30) {
    const Outcome outcome =
        Singa(fmt::format("train job.conf --device cpu --threads 4 -o run{}", mib),
              {.launcher = {"/bin/sh", "-c", fmt::format("ulimit -v {} && exec \"$@\"", mib << 10),
                            "-"}});
    // The dynamic loader ends with 127 if it cannot map the libraries.
    if (outcome.status != 0 && outcome.status != 127) {
      EXPECT_TRUE(Ended(outcome, 1, {"memory"})) << mib;
    }
    statuses.push_back(outcome.status);
  }
  EXPECT_NE(statuses.front(), 0);
  EXPECT_EQ(statuses.back(), 0);
}

TEST_F(Memory, ALibraryIsNotCalledWithoutTheAddressSpaceThatItNeeds) {
  const auto limited = [] {
    const rlimit limit{size_t{1} << 44, RLIM_INFINITY};
    setrlimit(RLIMIT_AS, &limit);
    RequireAddressSpace(size_t{1} << 20, "a small one");
    std::_Exit(Fails([] { RequireAddressSpace(size_t{1} << 45, "a large one"); }, {"a large one"})
                   ? 0
                   : 1);
  };
  EXPECT_EXIT(limited(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace singa::test
