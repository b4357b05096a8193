// A synchronous run ends in the bits of an undisturbed one, or in an error that names the culprit.

#include <fmt/core.h>

#include <csignal>
#include <thread>

#include "cluster/cluster_job.h"
#include "singa/comm/socket.h"

namespace singa::test {
namespace {

const std::string all_reduce = "nworkers_per_group=2";
const std::string with_servers =
    "nworkers_per_group=2 nservers_per_group=2 server_worker_separate=true";

class Recovery : public ClusterJob {
 protected:
  Recovery() { Edit("seed: 7", "seed: 7 checkpoint_freq: 3 validate_freq: 5"); }

  static testing::AssertionResult Survives(const std::string& cluster, const std::string& faults,
                                           const Strings& says) {
    if (!fs::exists("whole")) Cli("whole", cluster);
    fs::remove_all("run");
    const testing::AssertionResult ended =
        Ended(Cli("run", cluster, "", WithFaults(faults)), 0, says);
    return ended ? SameResults("run", "whole") : ended;
  }

  static void KillAt(const std::string& cluster, const Strings& parties, const Strings& points) {
    for (const std::string& party : parties) {
      for (const std::string& point : points) {
        const std::string fault = fmt::format("kill={}:{}:5", Replaced(party, " ", ""), point);
        EXPECT_TRUE(Survives(cluster, fault, {party + ") died of signal 9", "restart 1 of 3"}))
            << fault;
      }
    }
  }

  /// The step at which a command says that it stopped.
  static int StopStep(const Outcome& outcome) {
    const std::string before = "Stopped at step ";
    return std::stoi(outcome.err.substr(outcome.err.find(before) + before.size()));
  }
};

const Strings worker_points = {"step",       "collect", "gradient", "apply",
                               "checkpoint", "saved",   "end"};

TEST_F(Recovery, SigkillOfAnyWorkerAtAnyPointOfAllReduce) {
  KillAt(all_reduce, {"worker 0.0", "worker 0.1"}, worker_points);
}

TEST_F(Recovery, SigkillOfAnyWorkerOrServerAtAnyPoint) {
  KillAt(with_servers, {"worker 0.0", "worker 0.1"}, worker_points);
  KillAt(with_servers, {"server 0.0", "server 0.1"}, {"received", "applied", "meeting"});
}

TEST_F(Recovery, SigkillInTheMiddleOfABridgeTransfer) {
  // What it puts out takes several messages, and those two points lie between them.
  Edit("num_filters: 4 kernel: 3", "num_filters: 1100 kernel: 1 pad: 2");
  Edit("name: \"conv\"", "name: \"conv\" location: 0");
  Edit("name: \"head\"", "name: \"head\" location: 1");
  Edit("neuralnet {", "neuralnet { micro_batches: 2");
  KillAt(all_reduce, {"worker 0.0", "worker 0.1"}, {"send", "receive"});

  fs::remove_all("whole");
  Edit("location: 0", "partition_dim: 0");
  Edit("location: 1", "partition_dim: 1");
  Edit("micro_batches: 2", "");
  KillAt(with_servers + " compression=kTopK top_k_ratio=0.1", {"worker 0.1"}, {"send"});
}

TEST_F(Recovery, BridgesOutlastABadWireAndNameAWorkerThatHangs) {
  Edit("name: \"conv\"", "name: \"conv\" location: 0");
  Edit("name: \"head\"", "name: \"head\" location: 1");
  EXPECT_TRUE(Survives(all_reduce + " max_restarts=0", "drop=0.1 repeat=0.1 delay=0.1", {}));
  EXPECT_TRUE(Survives(all_reduce + " timeout_seconds=1", "freeze=worker0.0:collect:5",
                       {"(worker 0.0) has been silent"}));
}

TEST_F(Recovery, SigkillBeforeTheFirstCheckpointAndOneAfterAnother) {
  EXPECT_TRUE(Survives(with_servers, "kill=process2:start", {"process 2 (server 0.0) died"}));
  EXPECT_TRUE(Survives(with_servers, "kill=worker0.0:checkpoint", {"restart 1"}));
  EXPECT_TRUE(Survives(with_servers, "kill=worker0.1:step:5 attempts=3", {"restart 3 of 3"}));
  EXPECT_TRUE(Ended(Cli("run", with_servers + " max_restarts=1", "--overwrite",
                        WithFaults("kill=worker0.1:step:5 attempts=2")),
                    1, {"(worker 0.1) died", "its 1 restart", "--resume"}));
  EXPECT_TRUE(Ended(Cli("run", with_servers, "--resume"), 0, {"resuming at step 3"}));
  EXPECT_TRUE(SameResults("run", "whole"));
}

TEST_F(Recovery, ARestartDoesNotReadTheFirstWeightsAgain) {
  Edit("checkpoint_freq: 3", "");
  Cli("base", "");
  EXPECT_TRUE(Ended(Cli("run", all_reduce, "--weights base", WithFaults("kill=worker0.1:step:5")),
                    0, {"restart 1", "resuming at step 0"}));
}

TEST_F(Recovery, WhatTopKHasNotSentSurvivesToo) {
  for (const std::string& cluster : {all_reduce, with_servers}) {
    fs::remove_all("whole");
    EXPECT_TRUE(Survives(cluster + " compression=kTopK top_k_ratio=0.1", "kill=worker0.1:step:5",
                         {"restart 1"}));
  }
}

TEST_F(Recovery, TheBitsDifferIfTheUpdatersStateIsNotRestored) {
  for (const std::string& cluster : {all_reduce, with_servers}) {
    fs::remove_all("whole");
    const testing::AssertionResult result =
        Survives(cluster, "kill=worker0.1:step:5 off=restore", {"restart 1"});
    EXPECT_TRUE(Says(result.message(), {"model.safetensors\" differs"}));
  }
}

TEST_F(Recovery, TheRealCommandAndLibraryInjectNoFault) {
  const Launch launch{.launcher = {"/usr/bin/env", "SINGA_FAULTS=kill=worker0.1:step:5"}};
  EXPECT_TRUE(Ended(Cli("run", all_reduce + " max_restarts=0", "", launch), 0));
}

TEST_F(Recovery, LostDoubledAndLateMessagesChangeNoBit) {
  for (const std::string& cluster : {all_reduce, with_servers}) {
    fs::remove_all("whole");
    EXPECT_TRUE(Survives(cluster + " max_restarts=0", "drop=0.1 repeat=0.1 delay=0.1",
                         {"SINGA_FAULTS disturbs"}));
  }
}

TEST_F(Recovery, AProcessThatStallsOrNeverStartsIsNamedAndReplaced) {
  const std::string hasty = with_servers + " timeout_seconds=1";
  EXPECT_TRUE(Survives(hasty, "freeze=server0.1:applied:5",
                       {"process 3 (server 0.1) has been silent for 1 s"}));
  EXPECT_TRUE(
      Survives(hasty, "hang=process1:start", {"process 1 of 4 has not started within 1 s"}));
}

TEST_F(Recovery, AThreadThatHangsInALiveProcessIsNamed) {
  // These take ten timeouts, so they run side by side.
  const std::string hasty = " timeout_seconds=0.8 max_restarts=0";
  Command peer(Words("a", all_reduce + hasty), WithFaults("hang=worker0.1:step:5"));
  Command thread(Words("e", "timeout_seconds=0.8", "--workers 2"),
                 WithFaults("hang=worker0.0:step:5"));
  Command server(Words("b", "server_worker_separate=true" + hasty),
                 WithFaults("hang=server0.0:applied:5"));
  Command worker(Words("c", "server_worker_separate=true" + hasty),
                 WithFaults("hang=worker0.0:gradient:5"));
  Command last(Words("f", "server_worker_separate=true" + hasty), WithFaults("hang=worker0.0:end"));
  Command hogwild(Words("g", "nworker_groups=2 nworkers_per_procs=2" + hasty),
                  WithFaults("hang=worker1.0:end"));
  if (HasMpi()) {
    Command rank(Words("d", "timeout_seconds=0.8"),
                 Mpirun(2, {"SINGA_FAULTS=hang=worker0.1:step:5"}));
    Command unstarted(Words("h", "timeout_seconds=0.8"),
                      Mpirun(2, {"SINGA_FAULTS=hang=process1:start"}));
    EXPECT_TRUE(Ended(rank.Finish(), 1, {"worker 0.1 has not answered for 8 s"}));
    EXPECT_TRUE(
        Ended(unstarted.Finish(), 1, {"one of mpirun's 2 processes has not started within 8 s"}));
  }
  EXPECT_TRUE(Ended(last.Finish(), 1, {"process 0 has not answered for 16 s"}));
  EXPECT_TRUE(Ended(hogwild.Finish(), 1, {"worker 1.0 has not answered for 16 s"}));
  EXPECT_TRUE(Ended(peer.Finish(), 1, {"worker 0.1 has not answered for 8 s", "timeout_seconds"}));
  EXPECT_TRUE(Ended(thread.Finish(), 1, {"worker 0.0 has not answered for 8 s"}));
  EXPECT_TRUE(Ended(server.Finish(), 1, {"server 0.0 has not answered"}));
  EXPECT_TRUE(Ended(worker.Finish(), 1, {"worker 0.0 has not answered"}));
}

TEST_F(Recovery, MpirunDoesNotKillTheRankThatKnowsTheCauseBeforeItHasSaidIt) {
  if (!HasMpi()) GTEST_SKIP() << "the MPI module is not built";
  EXPECT_TRUE(Ended(Cli("run", "exchange=kServers sync_batch_norm=false timeout_seconds=0.4", "",
                        Mpirun(2, {"SINGA_FAULTS=hang=server0.0:applied:5"})),
                    1, {"server 0.0 has not answered"}));
  for (const std::string& name : NamesIn("tmp"))
    fs::remove_all("tmp/" + name);  // Of a killed rank.
}

TEST_F(Recovery, ATaskThatNeverStartsIsNamed) {
  const std::vector<Outcome> tasks = Srun(3, 2, Words("run", "timeout_seconds=1"));
  for (const Outcome& task : tasks)
    EXPECT_TRUE(Ended(task, 1, {"process 2 of 3 has not started within 1 s"}));
  EXPECT_EQ(NamesIn("run"), Strings());
}

TEST_F(Recovery, UnderMpirunResumeDoesTheSame) {
  if (!HasMpi()) GTEST_SKIP() << "the MPI module is not built";
  Cli("whole", all_reduce);
  EXPECT_NE(Cli("run", "", "", Mpirun(2, {"SINGA_FAULTS=kill=worker0.1:gradient:5"})).status, 0);
  EXPECT_TRUE(Ended(Cli("run", "", "--resume", Mpirun(2)), 0, {"resuming at step 3"}));
  EXPECT_TRUE(SameResults("run", "whole"));
}

TEST_F(Recovery, ASignalStopsThemAllAtOneStepWithACheckpoint) {
  Edit("checkpoint_freq: 3", "checkpoint_seconds: 0.005");
  std::vector<std::tuple<std::string, Launch, int, int>> cases = {{all_reduce, {}, SIGINT, 130},
                                                                  {with_servers, {}, SIGTERM, 75}};
  if (HasMpi()) cases.emplace_back(all_reduce, Mpirun(2), SIGUSR1, 75);
  for (const auto& [cluster, launch, signal, status] : cases) {
    Command train(Words("run", cluster, "--overwrite --set train_steps=1000000000"), launch);
    ASSERT_TRUE(train.WaitFor("Train @ step 8 "));
    train.Signal(signal);
    const Outcome stopped = train.Finish();
    ASSERT_TRUE(Ended(stopped, status, {"Stopped at step "}));
    const std::string length = fmt::format("--set train_steps={}", StopStep(stopped) + 4);
    EXPECT_TRUE(Ended(Cli("run", cluster, length + " --resume"), 0,
                      {fmt::format("resuming at step {}\n", StopStep(stopped))}));
    Cli("whole", cluster, length + " --overwrite");
    EXPECT_TRUE(SameResults("run", "whole"));
  }
}

TEST_F(Recovery, NoProcessOutlivesAKilledSupervisor) {
  {
    Command train(Words("run", with_servers, "--set train_steps=1000000000"), {});
    ASSERT_TRUE(train.WaitFor("Train @ step 8 "));
    EXPECT_EQ(Leftovers().size(), 5);
  }
  for (int turn = 0; turn < 1000 && !Leftovers().empty(); ++turn)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  EXPECT_EQ(Leftovers().size(), 0);
}

TEST_F(Recovery, ACheckpointResumesOnOtherNumbersOfWorkersAndServers) {
  const Strings clusters = {"nworkers_per_group=3", with_servers, "nworkers_per_group=1",
                            "nservers_per_group=3", all_reduce};
  for (size_t i = 0; i < clusters.size(); ++i) {
    EXPECT_TRUE(
        Ended(Cli("run", clusters[i], fmt::format("--resume --set train_steps={}", 2 * i + 2)), 0));
  }
  EXPECT_LE(Drift("run"), 1e-3);
}

TEST_F(Recovery, TopKsResidualsAreKeptWhenTheWorkersChange) {
  const std::string top_k = " compression=kTopK top_k_ratio=";
  Edit("momentum: 0.9 weight_decay: 0.01 clip_norm: 2", "");
  Edit("base_lr: 0.02", "base_lr: 0.0001");
  Edit("gamma: 0.5", "gamma: 1");
  // At so low a rate gradients barely change, so sending them late matters little, unlike losing
  // them.
  Cli("run", "nworkers_per_group=3" + top_k + "0.001", "--set train_steps=9");
  EXPECT_TRUE(Ended(Cli("run", all_reduce + top_k + "1", "--resume"), 0));
  EXPECT_LE(Drift("run"), 0.02);
}

TEST_F(Recovery, BadInputIsReportedOnceWithItsLineAndNotRetried) {
  Edit("kernel: 3", "kernel: 30");
  const Outcome supervised = Cli("run", with_servers);
  EXPECT_TRUE(Ended(supervised, 2, {"job.conf:16:"}));
  EXPECT_EQ(Split(supervised.err).size(), 1);
  const std::vector<Outcome> tasks = Srun(2, 2, Words("run", ""));
  EXPECT_EQ(tasks[0].err, supervised.err);
  EXPECT_EQ(tasks[1].err, "");
  EXPECT_EQ(tasks[1].status, 2);
}

TEST_F(Recovery, ARunInTheFolderIsNotTakenOverByARestart) {
  Cli("run", all_reduce, "--set train_steps=4");
  const auto before = Fingerprint("run");
  EXPECT_TRUE(Ended(Cli("run", all_reduce, "", WithFaults("kill=process1:start")), 2,
                    {"restart 1", "already holds a run"}));
  EXPECT_EQ(Fingerprint("run"), before);
}

TEST_F(Recovery, ATakenPortIsAOneLineError) {
  Router squatter;
  const std::string endpoint = squatter.Bind("tcp://127.0.0.1:*");
  const Outcome outcome =
      Cli("run", all_reduce + " tcp=true port=" + endpoint.substr(endpoint.rfind(':') + 1));
  EXPECT_EQ(outcome.status, 1);
  EXPECT_EQ(outcome.err,
            "singa: error: cannot listen at " + endpoint + ": Address already in use\n");
}

TEST_F(Recovery, TwoJobsThatStartAtOnceBothFinish) {
  for (const std::string& cluster : {with_servers, with_servers + " tcp=true"}) {
    Command first(Words("a", cluster, "--overwrite"), {});
    Command second(Words("b", cluster, "--overwrite"), {});
    EXPECT_TRUE(Ended(first.Finish(), 0));
    EXPECT_TRUE(Ended(second.Finish(), 0));
    EXPECT_TRUE(SameResults("a", "b"));
  }
}

}  // namespace
}  // namespace singa::test
