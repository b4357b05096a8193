// Groups that do not wait for each other, on a model that counts its updates.

#include <fmt/core.h>

#include <csignal>
#include <thread>

#include "cluster/cluster_job.h"
#include "io/formats/safetensors.h"

namespace singa::test {
namespace {

constexpr uint32_t kSamples = 120;

const std::string downpour = "nworker_groups=2 nservers_per_group=2 server_worker_separate=true";
const Strings topologies = {
    downpour,
    "nworker_groups=2 nworkers_per_group=2 nservers_per_group=3 staleness=0",
    "nworker_groups=3 nworkers_per_procs=3 server_worker_separate=true",  // Hogwild.
    "nworker_groups=2 nserver_groups=2 nservers_per_group=2 nservers_per_procs=2 sync_freq=3",
    "nworker_groups=3 nserver_groups=2 staleness=2 compression=kBF16",
};
const std::string bad_wire = "drop=0.1 repeat=0.1 delay=0.1";

/// Sample i is 1 at place i alone, and its target is 1. So in one epoch weight i gets one gradient
/// that is not zero, and ends at 0.5. Without that update it stays 0, and a second takes it higher.
class Asynchronous : public ClusterJob {
 protected:
  Asynchronous() {
    std::string pixels(kSamples * kSamples, 0);
    for (uint32_t i = 0; i < kSamples; ++i) pixels[i * kSamples + i] = 1;
    WriteFile("train-images", Idx(kIdxByte, {kSamples, kSamples}, pixels));
    WriteFile("train-labels", Idx(kIdxByte, {kSamples}, std::string(kSamples, 1)));
    WriteFile("job.conf", R"(train_epochs: 1 checkpoint_freq: 7 disp_freq: 1
      updater { learning_rate { base_lr: 1 } }
      neuralnet {
        layer { type: kIdxInput store_conf { path: "train-images" batchsize: 2 } }
        layer { name: "counter" type: kInnerProduct innerproduct_conf { num_output: 1 bias_term: false }
                param { init { type: kConstant value: 0 } } }
        layer { type: kEuclideanLoss }
      })");
  }

  /// How many weights have had exactly one update. -1 if any has had more.
  static int64_t Counted(const std::string& folder = "run") {
    const std::vector<float> weights =
        io::ReadTensors(folder + "/model.safetensors").tensors.at("counter.weight").ToFloats();
    const int64_t once = std::ranges::count(weights, 0.5F);
    return once + std::ranges::count(weights, 0.0F) == kSamples ? once : -1;
  }

  static Outcome Run(const std::string& cluster, const std::string& faults = "",
                     const std::string& more = "") {
    return Cli("run", cluster, "--overwrite " + more, WithFaults(faults));
  }
};

TEST_F(Asynchronous, EachUpdateIsAppliedOnceAndEachCheckpointHoldsThoseBeforeItsStep) {
  for (const std::string& cluster : topologies) {
    SCOPED_TRACE(cluster);
    ASSERT_TRUE(Ended(Run(cluster), 0));
    EXPECT_EQ(Counted(), kSamples);
    const int groups = cluster[cluster.find('=') + 1] - '0';
    for (const int step : {0, 7, 14})
      EXPECT_EQ(Counted(fmt::format("run/checkpoint/step{}", step)), 2 * groups * step);
  }
}

TEST_F(Asynchronous, AlsoWhenATenthOfTheMessagesAreDroppedDoubledAndDelayed) {
  for (const std::string& cluster : topologies) {
    SCOPED_TRACE(cluster);
    ASSERT_TRUE(Ended(Run(cluster + " max_restarts=0", bad_wire), 0));
    EXPECT_EQ(Counted(), kSamples);
  }
}

TEST_F(Asynchronous, AlsoInTheHistoryThatSurvivesAKill) {
  for (const std::string& cluster : topologies) {
    for (const char* victim :
         {"worker1.0:gradient:10", "worker0.0:checkpoint:14", "server0.0:applied:10"}) {
      SCOPED_TRACE(cluster + ", " + victim);
      ASSERT_TRUE(Ended(Run(cluster, fmt::format("kill={}", victim)), 0, {"restart 1 of 3"}));
      EXPECT_EQ(Counted(), kSamples);
    }
  }
  // Without a bound, group 1 could come to step 20 while group 0 still saves step 14.
  ASSERT_TRUE(Ended(Run(downpour + " staleness=3", bad_wire + " kill=server0.1:received:20"), 0,
                    {"resuming at step 14"}));
  EXPECT_EQ(Counted(), kSamples);
}

TEST_F(Asynchronous, WithoutItsSafeguardEachOfThoseFails) {
  const std::string hasty = downpour + " max_restarts=0 timeout_seconds=0.4";
  EXPECT_TRUE(Ended(Run(hasty, "drop=0.1 off=resend"), 1, {"has not answered"}));
  // A repeated request to meet can also leave a group behind.
  const Outcome repeated = Run(hasty, "repeat=0.1 off=deduplicate");
  EXPECT_TRUE((repeated.status == 0 && Counted() == -1) || Ended(repeated, 1, {"has not answered"}))
      << repeated.err;
  // A checkpoint that does not wait for a group that lags lacks its updates, and a restart skips
  // them.
  ASSERT_TRUE(Ended(Run(downpour + " timeout_seconds=1", "off=meeting freeze=worker1.0:step:2"), 0,
                    {"restart 1 of 3"}));
  EXPECT_LT(Counted(), kSamples);
}

TEST_F(Asynchronous, AGroupThatHangsIsNamedWhileAnotherGoesOn) {
  Edit("train_epochs: 1 checkpoint_freq: 7", "train_steps: 1000000000");
  EXPECT_TRUE(Ended(Run(downpour + " timeout_seconds=0.4 max_restarts=0", "hang=worker0.0:step:5"),
                    1, {"worker 0.0 has not answered for 6 s"}));
}

TEST_F(Asynchronous, Worker0FinishesFirstAndTheJobCompletes) {
  Edit("checkpoint_freq: 7", "");
  Command train(Words("run", downpour), WithFaults("freeze=worker1.0:step:1"));
  ASSERT_TRUE(train.WaitFor("Train @ step 29 "));
  EXPECT_FALSE(fs::exists("run/model.safetensors"));
  // The laggard freezes again before each of its steps.
  std::jthread waker([](const std::stop_token& stop) {
    for (; !stop.stop_requested(); std::this_thread::sleep_for(std::chrono::milliseconds(2))) {
      for (const pid_t id : Leftovers()) kill(id, SIGCONT);
    }
  });
  EXPECT_TRUE(Ended(train.Finish(), 0));
  EXPECT_EQ(Counted(), kSamples);
}

TEST_F(Asynchronous, GroupsAgreeOnAStepToStopAtAndResumeInOtherNumbers) {
  Edit("checkpoint_freq: 7", "checkpoint_seconds: 0.001 checkpoint_keep: 0");
  const RunResult stopped = TrainUntil(3, {"cluster.nworker_groups=2", "cluster.staleness=4"});
  ASSERT_FALSE(stopped.finished);
  EXPECT_TRUE(Says(notices, {"2 processes run as threads"}));
  for (const std::string& name : NamesIn("run/checkpoint")) {
    EXPECT_EQ(Counted("run/checkpoint/" + name), 4 * std::stoi(name.substr(4)));
  }
  workers = 2;
  EXPECT_EQ(Resume().step, 60 - stopped.step) << "the epoch is finished in steps of half the size";
  EXPECT_EQ(Counted(), kSamples);

  // Two groups alone would end at step 30, which this has passed.
  ASSERT_EQ(TrainUntil(40, {}, ExistingRun::kOverwrite).step, 40);
  EXPECT_EQ(Resume({"cluster.nworker_groups=2"}).step, 50);
  EXPECT_EQ(Counted(), kSamples);
}

using AsynchronousLearning = ClusterJob;

TEST_F(AsynchronousLearning, EveryTopologyLearnsAndReportsOnTheModelThatItSaves) {
  for (const std::string& cluster : topologies) {
    SCOPED_TRACE(cluster);
    // A fused model folds batch norm, and so rounds differently from the run.
    const Outcome trained =
        Cli("run", cluster,
            "--overwrite --set train_steps=40 --set updater.momentum=0 --set test_freq=9 "
            "--set optimize.fuse=false");
    ASSERT_TRUE(Ended(trained, 0));
    const std::string tested = Singa("test run --threads 1").out;
    EXPECT_TRUE(Says(trained.out, {tested.substr(0, tested.find(", auc")) + " (30 samples)"}));
    EXPECT_TRUE(Says(trained.out, {"accuracy = 1.0"}));
  }
}

}  // namespace
}  // namespace singa::test
