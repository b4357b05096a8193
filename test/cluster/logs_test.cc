// Each process of the command keeps a log through glog, and the library only when it is asked to.

#include "cluster/cluster_job.h"

namespace singa::test {
namespace {

using Logs = ClusterJob;

TEST_F(Logs, EachProcessHasItsPlacePlanCheckpointsAndRestarts) {
  const Outcome outcome = Cli("run", "nworkers_per_group=2 shard=kState", "--set checkpoint_freq=3",
                              WithFaults("kill=worker0.1:step:5"));
  EXPECT_TRUE(Ended(outcome, 0, {"(worker 0.1) died of signal 9", "(log: run/logs/rank1.INFO)"}));
  EXPECT_TRUE(Says(ReadFile("run/logs/supervisor.INFO"),
                   {"(worker 0.1) died", "0 of 3 restarts are used"}));
  EXPECT_TRUE(Says(ReadFile("run/logs/rank0.INFO"),
                   {"rank 0 of 2", "Train @ step 8", "saved run/checkpoint/step9"}));
  EXPECT_TRUE(Says(
      ReadFile("run/logs/rank1.INFO"),
      {"rank 1 of 2", "worker 0.1 on cpu", "shard: kState", "has written its shards of step 9"}));
  EXPECT_EQ(NamesIn("run/logs").size(), 3 + 5)
      << "three links, and a file for each life of a process";
  EXPECT_EQ(NamesIn("tmp"), Strings());
}

TEST_F(Logs, AFailureNamesItsRankAndLogAndIsInThatLog) {
  const std::vector<Outcome> tasks = Srun(
      2, 2, Words("run", "", "--set updater.clip_norm=0 --set updater.learning_rate.base_lr=1e30"));
  const int rank = Says(tasks[0].err, {"error of rank"}) ? 0 : 1;
  const std::string log = "run/logs/rank" + std::to_string(rank) + ".INFO";
  EXPECT_TRUE(Ended(tasks[rank], 1, {"not finite", "error of rank " + std::to_string(rank), log}));
  EXPECT_TRUE(Says(ReadFile(log), {"\nE", "not finite"}));
}

TEST_F(Logs, GlogsVariablesChooseHowMuchAndWhere) {
  const auto log_with = [](const Strings& environment) {
    fs::remove_all("run");
    EXPECT_TRUE(Ended(Cli("run", "", "", {environment}), 0));
    return ReadFile("run/logs/rank0.INFO");
  };
  EXPECT_FALSE(Says(log_with({}), {"runs head"}));
  EXPECT_TRUE(Says(log_with({"GLOG_v=1"}), {"runs head", "step 7 is next"}));
  EXPECT_TRUE(Ended(Cli("other", "", "", {{"GLOG_logtostderr=1"}}), 0, {"] rank 0 of 1"}));
  EXPECT_FALSE(fs::exists("other/logs"));
  EXPECT_FALSE(Says(Cli("quiet", "", "", {{"GLOG_logtostderr=1", "GLOG_minloglevel=2"}}).err,
                    {"] rank 0 of 1"}));
}

TEST_F(Logs, EachFoldHasItsOwnFirstLines) {
  ASSERT_TRUE(Ended(Cli("run", "", "--folds 2"), 0));
  for (const char* log : {"run/fold1/logs/rank0.INFO", "run/fold2/logs/rank0.INFO"}) {
    const std::string text = ReadFile(log);
    EXPECT_TRUE(Says(text, {"rank 0 of 1"}));
    EXPECT_EQ(text.find("rank 0 of 1"), text.rfind("rank 0 of 1"));
  }
}

TEST_F(Logs, NeitherTheLibraryNorARefusedRunWritesAny) {
  Train();
  EXPECT_EQ(Cli("run", "").status, 2);
  EXPECT_FALSE(fs::exists("run/logs"));
}

}  // namespace
}  // namespace singa::test
