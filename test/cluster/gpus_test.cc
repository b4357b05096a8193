// Several GPUs in one job. They are simulated, or real where the machine has two.

#include "cluster/cluster_job.h"
#include "singa/job/inspect.h"

namespace singa::test {
namespace {

/// The parameter is the module that stands behind "cuda:N".
class SeveralGpus : public ClusterJob, public testing::WithParamInterface<const char*> {
 protected:
  SeveralGpus() {
    Edit("seed: 7", "seed: 7 precision: kFloat32 deterministic: true");
    // Only threads can share the simulated NCCL, and those replay only if the job asks.
    Edit("seed: 7", "seed: 7 optimize { replay: true } cluster { nworkers_per_procs: 3 }");
    device = "cuda:0,1";
  }
  void SetUp() override { SINGA_NEED_DEVICE("cuda:1"); }

  RunStart Run(const Strings& overrides = {}) {
    RunStart start;
    Train(overrides, {.existing = ExistingRun::kOverwrite,
                      .on_start = [&](const RunStart& run) { start = run; }});
    return start;
  }

 private:
  ScopedVariable module_{"SINGA_CUDA_MODULE", ModulePath(GetParam()).c_str()};
};
INSTANTIATE_TEST_SUITE_P(On, SeveralGpus, testing::Values("simulated_cuda", "singa_cuda"),
                         [](const auto& module) { return module.param; });

using SimulatedGpus = SeveralGpus;
INSTANTIATE_TEST_SUITE_P(On, SimulatedGpus, testing::Values("simulated_cuda"),
                         [](const auto& module) { return module.param; });

TEST_P(SeveralGpus, ReplayStepsOverNcclAndTrainTheModelOfOneCpu) {
  for (const Strings& overrides : {Strings{"cluster.bucket_kib=1"}, {"optimize.replay=false"}}) {
    EXPECT_EQ(Run(overrides).cluster, "2 workers in 1 process, by all-reduce");
    EXPECT_EQ(notices, "");
    EXPECT_LE(Drift("run"), 1e-3);
  }
  fs::remove_all("one");
  Run({"updater.accumulate=3"});
  EXPECT_LE(Drift("run", {"updater.accumulate=3"}), 1e-3);
  const BenchResult bench = BenchJob(Read(), {.name = device}, {}, {.duration{}});
  EXPECT_TRUE(bench.replayed);
  EXPECT_LT(bench.bytes_per_step, 16) << "no gradient goes through the host";
}

TEST_P(SeveralGpus, ShardOverNcclAndThroughTheHost) {
  Edit("layer { name: \"head\"",
       "layer { repeat: 5 layer { type: kInnerProduct innerproduct_conf { num_output: 20 } } } "
       "layer { name: \"head\"");
  for (const char* level : {"cluster.shard=kState", "cluster.shard=kAll"}) {
    for (const int count : {2, 3}) {
      workers = count;
      Run({level, "cluster.bucket_kib=1", "validate_freq=5"});
      EXPECT_EQ(notices.empty(), count == 2) << notices;
      EXPECT_LE(Drift("run"), 1e-3) << level << " on " << count;
    }
    const BenchResult bench = BenchJob(Read({level}), {.name = device}, {}, {.duration{}});
    EXPECT_EQ(bench.replayed, level == std::string("cluster.shard=kState"));
    EXPECT_LT(bench.bytes_per_step, 16) << "nothing goes through the host";
  }
}

TEST_P(SeveralGpus, CompressAndUseServers) {
  Run({"cluster.compression=kBF16"});
  EXPECT_EQ(notices, "");
  EXPECT_GT(Drift("run"), 1e-5);
  EXPECT_LT(Drift("run"), 0.03);
  for (const Strings& overrides : {Strings{"cluster.compression=kTopK", "cluster.top_k_ratio=1"},
                                   {"cluster.nservers_per_group=2"}}) {
    Run(overrides);
    EXPECT_TRUE(Says(notices, {"the gradients travel through the host"}));
    EXPECT_LE(Drift("run"), 1e-3);
  }
  EXPECT_EQ(Run({"cluster.nworker_groups=2", "cluster.nworkers_per_procs=2"}).cluster,
            "2 groups of 1 worker and 1 server in 1 process");
}

TEST_P(SeveralGpus, ResumeToTheSameBits) {
  Train({}, {.folder = "whole"});
  EXPECT_FALSE(TrainUntil(5).finished);
  Resume();
  EXPECT_TRUE(SameResults("run", "whole"));
}

TEST_P(SeveralGpus, ShareOneOrWorkBesideACpuThroughTheHost) {
  workers = 3;
  Run();
  EXPECT_TRUE(Says(notices, {"through the host", "some of them share a GPU"}));
  EXPECT_LE(Drift("run"), 1e-3);
  device = "";
  Run({"gpu=1"});
  EXPECT_TRUE(Says(notices, {"not every worker has a GPU"}));
  EXPECT_LE(Drift("run"), 1e-3);
}

TEST_P(SeveralGpus, AllNameTheStepWhoseLossIsNotFinite) {
  const Strings diverging = {"updater.learning_rate.base_lr=1e30", "updater.clip_norm=0",
                             "disp_freq=0"};
  EXPECT_TRUE(Fails([&] { Run(diverging); }, {"step 1: the loss is not finite, first in layer"}));
}

TEST_P(SimulatedGpus, EveryGpuOfTheMachineGetsAWorker) {
  const ScopedVariable count("SINGA_SIMULATOR_GPUS", "3");
  for (const char* name : {"cuda:all", "cluster"}) {
    device = name;
    const auto before = SimulatorCounters().all_reduces;
    EXPECT_EQ(Run().cluster, "3 workers in 1 process, by all-reduce");
    // In each step: batch norm each way, the tallies and one bucket. Then the running statistics.
    EXPECT_EQ(SimulatorCounters().all_reduces - before, 3 * (10 * 4 + 2));
    EXPECT_LE(Drift("run"), 1e-3);
  }
  EXPECT_EQ(SimulatorCounters().live_communicators, 0);
}

TEST_P(SimulatedGpus, ThreadsOfOneProcessDoNotReplayByDefault) {
  const auto before = SimulatorCounters().graph_launches;
  Run({"optimize="});
  EXPECT_TRUE(Says(notices, {"several GPUs of one process can deadlock"}));
  EXPECT_EQ(SimulatorCounters().graph_launches, before);
  EXPECT_LE(Drift("run"), 1e-3);
}

TEST_P(SimulatedGpus, TheCommandStartsAProcessForEach) {
  const Outcome outcome = Singa("train job.conf --device cuda:all --out run --set cluster=",
                                {{"SINGA_SIMULATOR_FAULT=no_nccl"}});
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_TRUE(Says(outcome.out + outcome.err, {"2 workers in 2 processes"}));
  EXPECT_LE(Drift("run"), 1e-3);
}

TEST_P(SimulatedGpus, WithoutNcclOrRecordingTheyStillTrain) {
  for (const auto& [fault, notice] :
       {std::pair("no_nccl", "libnccl"), {"no_capture", "kernel by kernel"}}) {
    const ScopedVariable variable("SINGA_SIMULATOR_FAULT", fault);
    Run();
    EXPECT_TRUE(Says(notices, {notice}));
    EXPECT_LE(Drift("run"), 1e-3);
  }
}

TEST_P(SimulatedGpus, ANetworkFailureEndsTheRunAndSavesNoGarbage) {
  Edit("seed: 7", "seed: 7 checkpoint_freq: 2");
  Train({}, {.folder = "whole"});
  {
    const ScopedVariable variable("SINGA_SIMULATOR_NETWORK_FAILS_AFTER", "17");
    EXPECT_TRUE(Fails([&] { Run(); }, {"NCCL"}));
  }
  EXPECT_EQ(NamesIn("run/checkpoint"), (Strings{"step0", "step2", "step4"}));
  Resume();
  EXPECT_TRUE(SameResults("run", "whole"));
}

}  // namespace
}  // namespace singa::test
