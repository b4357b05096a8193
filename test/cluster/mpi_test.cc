// What is particular to ranks that sum through MPI, and to the launchers that start them.

#include <fmt/core.h>
#include <unistd.h>

#include <csignal>
#include <deque>
#include <regex>
#include <set>

#include "cluster/cluster_job.h"
#include "comm/process/launch.h"

namespace singa::test {
namespace {

class UnderMpi : public ClusterJob {
 protected:
  void SetUp() override {
    if (!HasMpi()) GTEST_SKIP() << "the MPI module is not built";
  }

  /// Returns the TCP ports on which the processes that run singa in this folder listen.
  static int CountListeners() {
    std::set<std::string> sockets;
    for (const pid_t id : Leftovers()) {
      const fs::path process = fmt::format("/proc/{}", id);
      if (!ReadFile(process / "comm").starts_with("singa")) continue;
      for (const std::string& file : NamesIn(process / "fd")) {
        std::error_code closed;
        sockets.insert(fs::read_symlink(process / "fd" / file, closed));
      }
    }
    EXPECT_FALSE(sockets.empty());
    int listeners = 0;
    for (const std::string& line : Split(ReadFile("/proc/net/tcp") + ReadFile("/proc/net/tcp6"))) {
      Strings fields = Split(line, ' ');
      std::erase(fields, "");
      if (fields[3] == "0A" && sockets.contains("socket:[" + fields[9] + "]")) ++listeners;
    }
    return listeners;
  }
};

TEST_F(UnderMpi, ARanksCallsDoNotGrowWithTheRanks) {
  Edit("batchsize: 10", "batchsize: 16");
  std::set<std::string> calls;
  for (const int ranks : {2, 8}) {
    ASSERT_TRUE(Ended(Cli("run", "shard=kState", "--overwrite", Mpirun(ranks)), 0));
    EXPECT_LE(Drift("run"), 1e-3);
    const std::string log = ReadFile("run/logs/rank1.INFO");
    std::smatch found;
    ASSERT_TRUE(std::regex_search(log, found, std::regex(R"(in (\d+) messages)"))) << log;
    calls.insert(found[1]);
  }
  EXPECT_EQ(calls.size(), 1);
}

TEST_F(UnderMpi, SumsOfBFloat16AndOfTopKWork) {
  ASSERT_TRUE(Ended(Cli("run", "compression=kBF16", "", Mpirun(3)), 0));
  EXPECT_GT(Drift("run"), 1e-5);
  EXPECT_LT(Drift("run"), 0.03);
  ASSERT_TRUE(Ended(Cli("run", "compression=kTopK top_k_ratio=1", "--overwrite", Mpirun(3)), 0));
  EXPECT_LE(Drift("run"), 1e-3);
}

TEST_F(UnderMpi, TheRankThatKeepsTheOthersWaitingIsNamed) {
  for (const char* fault : {"hang=worker0.2:gradient:3", "freeze=worker0.2:step:3"}) {
    const Outcome outcome = Cli("run", "timeout_seconds=0.15", "--overwrite",
                                Mpirun(4, {std::string("SINGA_FAULTS=") + fault}));
    EXPECT_TRUE(Ended(outcome, 1, {"worker 0.2 has not answered for 1.5 s"})) << fault;
    for (const char* innocent : {"0.0 has not", "0.1 has not", "0.3 has not", "like"})
      EXPECT_FALSE(Says(outcome.err, {innocent})) << outcome.err;
  }
}

TEST_F(UnderMpi, RanksOfOneMachineListenOnNoPort) {
  Launch launch = Mpirun(2);
  const auto choice = std::ranges::find(launch.launcher, "pml") - 1;
  launch.launcher.erase(choice, choice + 6);
  Command train(Words("run", "", "--set train_steps=1000000000"), launch);
  ASSERT_TRUE(train.WaitFor("Train @ step 8 "));
  EXPECT_EQ(CountListeners(), 0);
  train.Signal(SIGUSR1);
  EXPECT_EQ(train.Finish().status, 75);
}

using OtherLaunchers = ClusterJob;

TEST_F(OtherLaunchers, MpichsRanksAreOneJob) {
  std::deque<Command> ranks;
  for (const int rank : {0, 1})
    ranks.emplace_back(Words("run", ""), Launch{{fmt::format("PMI_RANK={}", rank), "PMI_SIZE=2"}});
  EXPECT_TRUE(Ended(ranks[0].Finish(), 0, {"2 workers in 2 processes", "meet in the run folder"}));
  EXPECT_EQ(ranks[1].Finish().status, 0);
  EXPECT_LE(Drift("run"), 1e-3);
}

TEST_F(OtherLaunchers, ACommandInAnInteractiveShellIsAloneButTheTaskItselfIsNot) {
  const ScopedVariable tasks("SLURM_STEP_NUM_TASKS", "4");
  const ScopedVariable rank("SLURM_PROCID", "0");
  const ScopedVariable terminal("SLURM_PTY_PORT", "4000");
  EXPECT_EQ(comm::Launch::Detect().processes, 1);
  const ScopedVariable task("SLURM_TASK_PID", std::to_string(getpid()).c_str());
  EXPECT_EQ(comm::Launch::Detect().processes, 4);
}

}  // namespace
}  // namespace singa::test
