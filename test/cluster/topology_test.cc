// Which workers and servers a job gets, and where.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cluster/cluster_job.h"
#include "cluster/placement.h"

namespace singa::test {
namespace {

Job JobWith(const std::string& cluster) {
  return Job::FromString("cluster { " + cluster + " }\nneuralnet { layer { type: kReLU } }");
}

HostInfo On(const std::string& host, int gpus = 0) {
  return {host, {8, "all"}, std::max(gpus, 1), gpus};
}

Placement Placed(const std::string& cluster, int workers = 0,
                 const std::vector<HostInfo>& hosts = {On("a")}) {
  const auto count = static_cast<int>(hosts.size());
  return Place(JobWith(cluster), {.workers = workers, .program = "singa"},
               count > 1 ? comm::Launch{comm::Launch::Kind::kSrun, 0, count} : comm::Launch(),
               hosts);
}

/// The processes of the workers, and then of the servers.
std::string Map(const Placement& placement) {
  return fmt::format("{}|{}", fmt::join(placement.topology.worker_process, ""),
                     fmt::join(placement.topology.server_process, ""));
}

TEST(TopologyTest, FollowsTheClusterBlockOnOneMachine) {
  EXPECT_TRUE(Placed("nworker_groups: 1 nserver_groups: 1 nservers_per_group: 1").topology.lone());
  EXPECT_EQ(Map(Placed("nworkers_per_group: 3")), "012|");
  EXPECT_EQ(Map(Placed("nworkers_per_group: 3 nworkers_per_procs: 2")), "001|");
  EXPECT_EQ(Map(Placed("nworkers_per_group: 2 nservers_per_group: 3")), "01|012");
  EXPECT_EQ(Map(Placed("nworkers_per_group: 2 server_worker_separate: true")), "01|2");
  EXPECT_EQ(Map(Placed(
                "nworker_groups: 2 nserver_groups: 2 nservers_per_group: 2 nservers_per_procs: 2")),
            "01|0011");
  EXPECT_EQ(Map(Placed("exchange: kServers")), "0|0");
  EXPECT_EQ(Map(Placed("nworkers_per_group: 8 nservers_per_group: 2", 3)), "000|00");
  EXPECT_EQ(Map(Placed("nworker_groups: 2", 2)), "0011|0");
  EXPECT_EQ(Map(Placed("", 0, {On("a", 4)})), "0123|");
  EXPECT_EQ(Map(Placed("", 2, {On("a", 4)})), "01|");
  EXPECT_EQ(Map(Placed("", 3, {On("a", 2)})), "000|");
  EXPECT_EQ(Map(Placed("nworkers_per_procs: 4", 0, {On("a", 4)})), "0000|");
}

TEST(TopologyTest, OnlyGroupsOfOneProcessAndServerGroupShareValues) {
  const std::string hogwild = "nworker_groups: 2 nworkers_per_procs: 2 ";
  EXPECT_TRUE(Placed(hogwild).topology.shares_values);
  EXPECT_FALSE(Placed(hogwild + "share_memory: false").topology.shares_values);
  EXPECT_FALSE(Placed(hogwild + "nserver_groups: 2").topology.shares_values);
  EXPECT_FALSE(Placed("nworker_groups: 2").topology.shares_values);
}

TEST(TopologyTest, FitsTheLaunchersProcessesAndTheirDevices) {
  const std::vector<HostInfo> cpus = {On("a"), On("a"), On("b")};
  EXPECT_EQ(Map(Placed("", 0, cpus)), "012|");
  EXPECT_EQ(Map(Placed("nservers_per_group: 4", 5, cpus)), "00112|0012");
  EXPECT_EQ(Map(Placed("server_worker_separate: true nworker_groups: 2", 0, cpus)), "01|2");
  EXPECT_EQ(Map(Placed("nworkers_per_procs: 2", 0, cpus)), "001122|");
  EXPECT_EQ(Map(Placed("", 0, {On("a", 4), On("a", 4), On("b", 3)})), "0011222|");
  EXPECT_TRUE(Refuses([&] { Placed("nworkers_per_group: 2", 0, cpus); },
                      {"job:1:1", "2 workers in 2 processes", "srun has started 3"}));
  EXPECT_TRUE(
      Refuses([&] { Placed("nservers_per_group: 3 server_worker_separate: true", 0, cpus); },
              {"job:1:33", "leaves none"}));
}

TEST(TopologyTest, WorkersDivideTheCoresThatTheyShare) {
  const ScopedVariable no_limit("OMP_NUM_THREADS", nullptr);
  const auto threads = [](const std::vector<HostInfo>& hosts, int workers, int asked = 0) {
    return LocalDevices(JobWith(""), {.name = "cpu", .threads = asked})
        .For(Placed("", workers, hosts).topology, hosts, 0)
        .front()
        .threads;
  };
  EXPECT_EQ(threads({On("a")}, 3), 2);
  EXPECT_EQ(threads({On("a")}, 9), 1);
  EXPECT_EQ(threads({On("a")}, 3, 5), 5);
  EXPECT_EQ(threads({On("a"), On("a"), On("b")}, 0), 4);
  EXPECT_EQ(threads({On("a"), {"a", {8, "others"}}}, 0), 0)
      << "the launcher has bound each to its own";
}

TEST(TopologyTest, WhatCannotWorkIsRefusedAndWhatIsIdleIsNoted) {
  EXPECT_TRUE(
      Refuses([] { Placed("exchange: kAllReduce nworker_groups: 2"); }, {"job:1:11", "one group"}));
  EXPECT_TRUE(Refuses([] { Placed("nserver_groups: 2"); }, {"job:1:11", "needs a worker group"}));
  for (const std::string field :
       {"staleness: 1", "sync_freq: 2", "compression: kBF16", "top_k_ratio: 0.5", "bucket_kib: 4",
        "tcp: true", "port: 5000", "nservers_per_group: 2 exchange: kAllReduce"}) {
    EXPECT_TRUE(Says(testing::PrintToString(Placed(field).notices),
                     {"job:1:11: " + field.substr(0, field.find(':')) + " has no effect"}));
  }
  EXPECT_EQ(
      Placed("nworker_groups: 4 nserver_groups: 2 staleness: 1 sync_freq: 2 tcp: true").notices,
      Strings());
}

using Sharing = ClusterJob;

TEST_F(Sharing, CheckRefusesWhatWorkersCannotShare) {
  EXPECT_TRUE(Says(Singa("check job.conf --workers 10").out, {"10 workers in 1 process"}));
  EXPECT_TRUE(Ended(Singa("check job.conf --workers 11"), 2,
                    {PlaceOf("batchsize: 10"), "11 workers cannot share a batch of 10"}));
  Edit("layer { type: kReLU }",
       R"(layer { name: "halves" type: kSlice slice_conf { slice_dim: 0 num_slices: 2 } }
                                   layer { type: kConcate srclayers: ["halves", "halves"] concate_conf { concate_dim: 0 } })");
  EXPECT_TRUE(
      Ended(Singa("check job.conf --workers 2"), 2, {PlaceOf("slice_dim"), "axis 0 is the batch"}));
}

TEST_F(Sharing, BenchTimesTheProcessesOfAJob) {
  const Outcome outcome = Singa("bench job.conf --seconds 0 --set cluster.nworker_groups=2");
  EXPECT_TRUE(Says(outcome.out, {"ms per step", "2 groups of 1 worker and 1 server in 2 processes",
                                 "sends 972"}));
  EXPECT_TRUE(Ended(Singa("bench job.conf --workers 2 --layers"), 2, {"lone worker"}));
}

TEST(PlacementLimit, MoreProcessesThanAMachineCanBearAreRefused) {
  EXPECT_TRUE(Refuses([] { Placed("nservers_per_group: 600"); }, {"600 processes", "at most 64"}));
  EXPECT_EQ(Placed("nservers_per_group: 600 nservers_per_procs: 10").topology.processes, 60);
}

TEST_F(Sharing, TasksWithDifferentJobsOrDataAreRefused) {
  const auto second_says = [](const std::string& assignment) {
    const auto task = [](const char* id) {
      return Launch{{fmt::format("SLURM_PROCID={}", id), "SLURM_STEP_NUM_TASKS=2"}};
    };
    Command first(Words("run", ""), task("0"));
    const Outcome second = Cli("run", "", "--set " + assignment, task("1"));
    EXPECT_EQ(first.Finish().status, 2);
    return second;
  };
  EXPECT_TRUE(Ended(second_says("seed=8"), 2, {"process 1 on ", "another job"}));
  EXPECT_TRUE(
      Ended(second_says("layer.dropout1.dropout_conf.dropout_ratio=0.5"), 2, {"another job"}));
  EXPECT_TRUE(Ended(second_says("layer.data@train.store_conf.path=test-images"), 2,
                    {"30 training samples", "worker 0.0 has 50"}));
  EXPECT_FALSE(fs::exists("run/resolved.conf"));
}

TEST_F(Sharing, AHostThatHasNotOptedInGetsThreadsAndIgnoresItsLauncher) {
  const ScopedVariable tasks("SLURM_STEP_NUM_TASKS", "4");
  const ScopedVariable task("SLURM_PROCID", "1");
  const RunResult result =
      Train({"cluster.nworkers_per_group=2"},
            {.on_step = [](const RunProgress&) { EXPECT_EQ(Leftovers().size(), 0); }});
  EXPECT_TRUE(result.finished && result.leader);
  EXPECT_TRUE(Says(notices, {"2 processes run as threads", "ClusterOptions::program"}));
  workers = 2;
  const RunOptions impatient{.existing = ExistingRun::kOverwrite,
                             .on_step = [](const RunProgress&) { throw Error("enough"); }};
  EXPECT_TRUE(Fails([&] { Train({"cluster.exchange=kServers"}, impatient); }, {"enough"}));
}

}  // namespace
}  // namespace singa::test
