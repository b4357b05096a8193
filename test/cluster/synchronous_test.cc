// However many workers share a batch, and however they exchange, they train the model of one.

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <thread>

#include "cluster/cluster_job.h"
#include "cluster/process_runtime.h"
#include "singa/job/inspect.h"
#include "support/reports.h"
#include "train/worker_state.h"

namespace singa::test {
namespace {

constexpr double kThousandth = 1e-3;

class Synchronous : public ClusterJob {
 protected:
  /// In threads of this process.
  RunResult Threads(const std::string& folder, int count, const Strings& overrides = {}) {
    workers = count;
    return Train(overrides, {.folder = folder, .existing = ExistingRun::kOverwrite});
  }
};

const Strings servers = {"cluster.exchange=kServers", "cluster.nservers_per_group=2"};

TEST_F(Synchronous, ThreadsAndServersTrainTheModelOfOneWorker) {
  for (const int count : {1, 2, 3}) {
    SCOPED_TRACE(count);
    Threads("threads", count, {"cluster.bucket_kib=1"});
    EXPECT_LE(Drift("threads"), kThousandth);
    ExpectSameReports("threads", "one");
    Threads("servers", count, servers);
    EXPECT_LE(Drift("servers"), kThousandth);
    ExpectSameReports("servers", "one");
  }
}

TEST_F(Synchronous, ProcessesGiveTheBitsOfThreads) {
  for (const int count : {1, 2, 3}) {
    SCOPED_TRACE(count);
    const std::string group = fmt::format("nworkers_per_group={} ", count);
    Threads("threads", count);
    EXPECT_TRUE(Ended(Cli("processes", group + "tcp=true", "--overwrite"), 0));
    EXPECT_TRUE(SameResults("processes", "threads"));
    Threads("servers", count, servers);
    EXPECT_TRUE(Ended(
        Cli("apart", group + "nservers_per_group=2 server_worker_separate=true", "--overwrite"), 0,
        {fmt::format("2 servers in {} processes", count + 2)}));
    EXPECT_TRUE(SameResults("apart", "servers"));
    EXPECT_LE(Drift("apart"), kThousandth);
  }
}

TEST_F(Synchronous, MpirunsRanksTrainTheModelOfOneWorker) {
  if (!HasMpi()) GTEST_SKIP() << "the MPI module is not built";
  for (const auto& [ranks, count] : {std::pair(1, 1), {2, 2}, {3, 3}, {2, 3}}) {
    SCOPED_TRACE(fmt::format("{} workers in {} ranks", count, ranks));
    const Outcome outcome =
        Cli("mpi", "", ranks == count ? "--overwrite --json" : "--overwrite --json --workers 3",
            Mpirun(ranks));
    ASSERT_TRUE(Ended(outcome, 0));
    EXPECT_EQ(Split(outcome.out).size(), 1) << "one process reports";
    EXPECT_FALSE(Says(outcome.err, {"meet in the run folder"}));
    EXPECT_LE(Drift("mpi"), kThousandth);
    Threads("threads", count);
    // MPI has an order of its own for three terms.
    EXPECT_TRUE(ranks == 3 || SameResults("mpi", "threads"));
  }
  EXPECT_TRUE(Ended(Cli("mpi", "server_worker_separate=true", "--overwrite", Mpirun(3)), 0,
                    {"2 workers and 1 server in 3 processes"}));
  EXPECT_LE(Drift("mpi"), kThousandth);
  EXPECT_TRUE(Ended(Cli("mpi", "", "--overwrite", Mpirun(2, {"SINGA_MPI_MODULE=absent.so"})), 0,
                    {"absent.so", "meet in the run folder"}));
  EXPECT_LE(Drift("mpi"), kThousandth);
}

TEST_F(Synchronous, ARankTakesAllTheCoresUnlessItsUserHasBoundIt) {
  if (!HasMpi()) GTEST_SKIP() << "the MPI module is not built";
  const auto described = [](const Strings& binding) {
    Launch launch = Mpirun(1);
    const auto option = std::ranges::find(launch.launcher, "--bind-to");
    launch.launcher.insert(launch.launcher.erase(option, option + 2), binding.begin(),
                           binding.end());
    const Outcome outcome = Singa("train job.conf --device cpu --overwrite --json", launch);
    EXPECT_TRUE(Ended(outcome, 0));
    return nlohmann::json::parse(outcome.out)["device_description"].get<std::string>();
  };
  EXPECT_EQ(described({}), described({"--bind-to", "none"}));
  EXPECT_TRUE(Says(described({"--bind-to", "hwthread"}), {"1 thread"}));
}

TEST_F(Synchronous, SrunsTasksMeetInTheRunFolder) {
  for (const char* cluster : {"", "nservers_per_group=3 tcp=true"}) {
    const std::vector<Outcome> tasks =
        Srun(3, 3, Words("run", cluster, "--overwrite --device cluster"));
    EXPECT_TRUE(Ended(tasks[0], 0, {"3 workers", "in 3 processes"}));
    for (const int other : {1, 2}) {
      EXPECT_EQ(tasks[other].status, 0);
      EXPECT_EQ(tasks[other].out + tasks[other].err, "");
    }
    EXPECT_LE(Drift("run"), kThousandth);
    const auto names = [](const char* folder) {
      Strings found = NamesIn(folder);
      std::erase(found, "logs");
      for (std::string& name : found) {
        if (name.starts_with("events.out.tfevents.")) name = "events";  // It has the time in it.
      }
      return found;
    };
    EXPECT_EQ(names("run"), names("one"));
  }
}

TEST_F(Synchronous, TheLimitCatchesEachWayOfGettingItWrong) {
  // A gradient that is 3% too large, as a mean of means is here; and clipping must not hide it.
  for (const char* fault :
       {"layer.loss.loss_weight=1.03", "updater.clip_norm=0", "cluster.sync_batch_norm=false",
        "layer.dropout1.dropout_conf.dropout_ratio=0.24"}) {
    Threads("wrong", 3, {fault});
    EXPECT_GT(Drift("wrong"), 2 * kThousandth) << fault;
  }
}

TEST_F(Synchronous, EveryUpdaterAccumulatesAndWeighsClassesAsOneWorker) {
  // The adaptive rules would turn the rounding noise in this bias's gradient into full steps.
  Edit("kernel: 3", "kernel: 3 bias_term: false");
  Edit("type: kSoftmaxLoss",
       "type: kSoftmaxLoss softmaxloss_conf { class_weight: [1, 5, 2] ignore_label: 2 }");
  for (const char* type :
       {"kSGD", "kNesterov", "kAdaGrad", "kRMSProp", "kAdaDelta", "kAdam", "kAdamMax", "kAdamW"}) {
    SCOPED_TRACE(type);
    Strings overrides = {fmt::format("updater.type={}", type), "updater.accumulate=2",
                         "warmup_steps=3"};
    fs::remove_all("one");
    Threads("threads", 3, overrides);
    EXPECT_LE(Drift("threads", overrides), kThousandth);
    overrides.insert(overrides.end(), servers.begin(), servers.end());
    Threads("servers", 3, overrides);
    EXPECT_LE(Drift("servers"), kThousandth);
  }
}

TEST_F(Synchronous, RegressionWithSharedFrozenAndIdleParametersAndOneRowEach) {
  Edit("layer { type: kBatchNorm }", "layer { type: kBatchNorm frozen: true }");
  Edit(R"(layer { name: "head" type: kInnerProduct innerproduct_conf { num_output: 3 } })", R"(
    layer { name: "in" type: kInnerProduct innerproduct_conf { num_output: 5 } }
    layer { name: "idle" type: kInnerProduct innerproduct_conf { num_output: 2 } }
    layer { name: "a" type: kInnerProduct srclayers: "in" innerproduct_conf { num_output: 5 } param { name: "w" } }
    layer { type: kTanh }
    layer { type: kBatchNorm }
    layer { name: "b" type: kInnerProduct innerproduct_conf { num_output: 5 } param { share_from: "w" } }
    layer { name: "head" type: kInnerProduct innerproduct_conf { num_output: 1 } })");
  Edit("kSoftmaxLoss", "kEuclideanLoss");
  Edit("batchsize: 10", "batchsize: 5");
  for (const Strings& exchange : {Strings{"cluster.bucket_kib=1"}, servers}) {
    Threads("run", 4, exchange);
    EXPECT_LE(Drift("run"), kThousandth);
  }
}

TEST_F(Synchronous, AModelOfManyFramesAndBuckets) {
  Edit("layer { name: \"head\"",
       "layer { type: kInnerProduct innerproduct_conf { num_output: 14000 } } layer { name: "
       "\"head\"");
  Edit("train_steps: 10", "train_steps: 3");
  for (const char* cluster :
       {"nworkers_per_group=3", "nworkers_per_group=2 nservers_per_group=2"}) {
    EXPECT_TRUE(Ended(Cli("run", cluster, "--overwrite"), 0));
    EXPECT_LE(Drift("run"), kThousandth) << cluster;
  }
}

TEST_F(Synchronous, TenSamplesAndTwoTestSamplesOnThreeWorkers) {
  Images("train", 10).WriteIdx("train");
  Images("test", 2).WriteIdx("test");
  for (const Strings& exchange : {Strings(), servers}) {
    EXPECT_EQ(MetricOf(Threads("run", 3, exchange).test, "samples"), 2);
    EXPECT_LE(Drift("run"), kThousandth);
    ExpectSameReports("run", "one");
  }
}

TEST_F(Synchronous, MoreServersThanParameters) {
  WriteFile("job.conf", R"(train_steps: 10 updater { clip_norm: 0.1 } neuralnet {
    layer { type: kRandomInput store_conf { batchsize: 4 shape: [2] std_value: 255 } }
    layer { type: kInnerProduct innerproduct_conf { num_output: 1 } }
    layer { type: kEuclideanLoss } })");
  EXPECT_TRUE(Threads("run", 2, {"cluster.nservers_per_group=7"}).finished);
  EXPECT_LE(Drift("run"), kThousandth);
}

TEST_F(Synchronous, WithoutSynchronisedBatchNormEvaluationStillUsesTheSavedModel) {
  const RunResult result = Threads("run", 3, {"cluster.sync_batch_norm=false"});
  const auto alone = nlohmann::json::parse(Singa("test run --json").out);
  EXPECT_NEAR(MetricOf(result.test, "loss"), alone.at("loss"), 1e-6);
}

TEST_F(Synchronous, CompressionSendsLessAndStaysClose) {
  Edit("num_filters: 4", "num_filters: 64");
  for (const char* exchange : {"cluster.exchange=kAllReduce", "cluster.exchange=kServers"}) {
    SCOPED_TRACE(exchange);
    const auto bytes = [&](const char* compression) {
      return BenchJob(Read({exchange, compression, "cluster.sync_batch_norm=false"}),
                      {.threads = 1}, {.workers = 2}, {.duration{}})
          .bytes_per_step;
    };
    const double whole = bytes("cluster.compression=kNone");
    EXPECT_NEAR(whole, 4.0 * static_cast<double>(CheckJob(Read()).params), 0.01 * whole);
    EXPECT_NEAR(bytes("cluster.compression=kBF16") / whole, 0.5, 0.01);
    EXPECT_NEAR(bytes("cluster.compression=kTopK") / whole, 0.02, 0.005);

    Threads("run", 3, {exchange, "cluster.compression=kBF16"});
    EXPECT_GT(Drift("run"), 1e-5);
    EXPECT_LT(Drift("run"), 0.03);
    Threads("run", 3, {exchange, "cluster.compression=kTopK", "cluster.top_k_ratio=1"});
    EXPECT_LE(Drift("run"), kThousandth);
    const RunResult sparse =
        Threads("run", 3, {exchange, "cluster.compression=kTopK", "train_steps=60"});
    EXPECT_GT(MetricOf(sparse.test, "accuracy"), 0.9);
  }
}

TEST_F(Synchronous, ALossThatIsNotFiniteInOneShareStopsThemAll) {
  std::vector<float> pixels = Images("train", 50).ToFloats();
  std::fill_n(&pixels[29 * Images::kPixels], Images::kPixels, 3e38F);
  WriteFile("train-images", Idx(kIdxFloat, {50, 6, 6}, BigEndian(pixels)));
  Edit("std_value: 64", "std_value: 0.5 shuffle: false");
  for (const char* cluster : {"nworkers_per_group=3", "nworkers_per_group=3 exchange=kServers"}) {
    const Outcome outcome = Cli("run", cluster, "--overwrite --set checkpoint_freq=1");
    EXPECT_TRUE(Ended(outcome, 1, {"step 2: the loss is not finite, first in layer \"data\""}));
    EXPECT_FALSE(Says(outcome.err, {"restart"}));
    EXPECT_EQ(NamesIn("run/checkpoint"), (Strings{"step0", "step1", "step2"}));
  }
}

TEST_F(Synchronous, AGradientLeavesBeforeBackwardEndsAndALayerWaitsOnlyForItsOwnValues) {
  Edit("clip_norm: 2", "");
  const std::string apart =
      "nservers_per_group=2 server_worker_separate=true max_restarts=0 timeout_seconds=1";
  // The worker never gets past its first gradient, and yet a server has that.
  EXPECT_TRUE(
      Ended(Cli("a", apart, "", WithFaults("hang=worker0.0:gradient:5 kill=server0.1:received:5")),
            1, {"(server 0.1) died"}));
  // The last layer's values never come, and yet the first layer has its own.
  EXPECT_TRUE(
      Ended(Cli("b", apart, "", WithFaults("hang=server0.1:received:5 kill=worker0.0:collect:6")),
            1, {"(worker 0.0) died"}));
}

TEST_F(Synchronous, ABucketIsSummedWhileBackwardGoesOn) {
  Edit("num_filters: 4", "num_filters: 8");
  ProcessRuntime runtime(
      ProcessConfig::From(Read({"cluster.bucket_kib=1"}), {.threads = 1}, {.workers = 2}), "run",
      false, {});
  runtime.Run(nullptr, nullptr, [](Training& training) {
    ParamExchange& exchange = *training.worker.state().exchange;
    const size_t before = exchange.bytes_sent();
    exchange.BeginStep(0);
    for (Param* param : training.train_net->layer("head").GetParams())
      training.worker.Update(*param, 0);
    for (comm::Deadline deadline(comm::Seconds(10));
         exchange.bytes_sent() == before && !deadline.Exhausted();)
      std::this_thread::yield();
    EXPECT_EQ(exchange.bytes_sent() - before, (3 * 8 * 4 * 4 + 3) * sizeof(float));
  });
}

}  // namespace
}  // namespace singa::test
