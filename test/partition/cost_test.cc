// What partitioning saves, and what `singa check` predicts of it.

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "cluster/cluster_job.h"
#include "config/partitioning.h"
#include "net/net_setup.h"
#include "net/partition/choose_splits.h"
#include "partition/random_job.h"
#include "singa/job/inspect.h"
#include "singa/net/registry.h"
#include "tools/dry_run.h"
#include "train/exchange/param_exchange.h"
#include "train/worker_state.h"

namespace singa::test {
namespace {

constexpr const char* kWideMlp = R"(train_steps: 3
updater { momentum: 0.9 }
neuralnet {
  layer { name: "data" type: kRandomInput store_conf { batchsize: 16 shape: 256 std_value: 256 } }
  layer { type: kInnerProduct innerproduct_conf { num_output: 1001 } }
  layer { type: kReLU }
  layer { type: kInnerProduct innerproduct_conf { num_output: 1001 } }
  layer { type: kReLU }
  layer { type: kInnerProduct innerproduct_conf { num_output: 10 } }
  layer { type: kSoftmaxLoss }
})";

/// Leaves its peak behind.
class MeasuredPool final : public DeviceMemPool {
 public:
  static inline std::vector<size_t> peaks;

  ~MeasuredPool() override { peaks.push_back(pool_.stats().peak); }
  void Malloc(void** ptr, size_t size) override { pool_.Malloc(ptr, size); }
  void Free(void* ptr) override { pool_.Free(ptr); }

 private:
  CachingMemPool pool_;
};
SINGA_REGISTER(MeasuredPool);

/// Notes what each worker sends from the start of step 1 to that of step 2.
class Meter final : public BPWorker {
 public:
  using BPWorker::BPWorker;
  static inline std::array<size_t, 4> sent;

  void TrainOneBatch(int64_t step, Performance& performance) override {
    if (step == 1) sent.at(worker_id()) = state().exchange->bytes_sent();
    if (step == 2) sent.at(worker_id()) = state().exchange->bytes_sent() - sent.at(worker_id());
    BPWorker::TrainOneBatch(step, performance);
  }
};
SINGA_REGISTER(Meter);

class PartitionCost : public ClusterJob {
 protected:
  static JobSummary Check(const Strings& overrides, int count) {
    return CheckJob(Read(overrides), {.name = "cpu", .threads = 1}, {.workers = count});
  }

  void ExpectBytesAsPredicted(Strings overrides, int count) {
    const JobSummary summary = Check(overrides, count);
    overrides.emplace_back("train_one_batch.user_alg=Meter");
    workers = count;
    Train(overrides, {.existing = ExistingRun::kOverwrite});
    for (const WorkerSummary& some : summary.partition.workers) {
      for (int worker = some.first; worker <= some.last; ++worker) {
        const auto measured = static_cast<double>(Meter::sent.at(worker));
        EXPECT_NEAR(some.bytes_per_step, measured, 0.05 * measured)
            << worker << ReadFile("job.conf");
      }
    }
  }

  static std::string SplitsOf(const JobSummary& summary) {
    std::string splits;
    for (const LayerSummary& layer : summary.layers)
      splits += layer.split.empty() ? "" : layer.split + ", ";
    return splits;
  }
};

TEST_F(PartitionCost, AWideMlpThatOneWorkerHasNoRoomForTrainsOnTwo) {
  WriteFile("job.conf", kWideMlp);
  const std::string measured = "memory_pool.user_type=MeasuredPool";
  const std::string limit = "memory_pool.limit_mib=10";
  MeasuredPool::peaks.clear();
  Train({measured}, {.folder = "one"});
  ASSERT_EQ(MeasuredPool::peaks.size(), 1U);
  const auto unsplit = static_cast<double>(MeasuredPool::peaks.front());
  EXPECT_THROW(Train({limit}), OutOfMemoryError);
  workers = 2;
  EXPECT_THROW(Train({limit}), OutOfMemoryError) << "sharing the samples is no help";

  for (const char* split : {"neuralnet.partition_dim=1", "neuralnet.auto_partition=true"}) {
    MeasuredPool::peaks.clear();
    // With so fast a network, only the limit speaks for splitting the features.
    Train({measured, limit, split, "cluster.hardware={ bandwidth_gbps: 1e6 latency_us: 1e4 }"},
          {.existing = ExistingRun::kOverwrite});
    ASSERT_EQ(MeasuredPool::peaks.size(), 2U);
    for (const size_t peak : MeasuredPool::peaks)
      EXPECT_LE(static_cast<double>(peak), 0.6 * unsplit) << split;
    EXPECT_LE(Drift("run"), 1e-3);
  }
  const JobSummary summary = Check({limit, "neuralnet.partition_dim=1"}, 2);
  EXPECT_NEAR(static_cast<double>(summary.param_bytes + summary.activation_bytes), 0.5 * unsplit,
              0.02 * unsplit);
}

TEST_F(PartitionCost, PredictedBytesAreThoseThatAreSent) {
  for (int seed = 0; seed < 30; ++seed) {
    WriteFile("job.conf", RandomJob(1000 + seed, 2 + seed % 3).partitioned);
    ExpectBytesAsPredicted({}, 2 + seed % 3);
  }
  WriteFile("job.conf", kWideMlp);
  for (const char* how : {"seed=0", "neuralnet.partition_dim=1", "cluster.compression=kBF16",
                          "cluster.compression=kTopK", "cluster.nservers_per_group=2"})
    ExpectBytesAsPredicted({how}, 3);
}

TEST_F(PartitionCost, TheAutomaticPlanForAlexNetMovesAThirdOfTheBytesOrLess) {
  const Job job = Job::FromFile(SINGA_SOURCE_DIR "/examples/partitioning/alexnet.conf");
  const CostBasis basis = CostBasisOf(job.proto(), {.workers = 4});
  const auto shapes = std::make_shared<const ShapeOnlyNet>(
      job.proto().neuralnet(), NetSetup{{.device = Device::Open()}}, nullptr);
  ASSERT_EQ(shapes->net().batch_size(), 128);
  const auto bytes = [&](bool automatic) {
    NetProto net = job.proto().neuralnet();
    net.set_auto_partition(automatic);
    double sum = 0;
    for (const Cost& worker :
         CostModel(basis, *shapes).OfStep(*ChooseSplits(net, shapes, 4, basis)).workers)
      sum += worker.bytes_sent;
    return sum;
  };
  EXPECT_NEAR(bytes(false), 6 * 4 * 60965224.0, 1e5);
  EXPECT_LE(bytes(true), bytes(false) / 3);
}

TEST_F(PartitionCost, SoDoesOneOfAnEighthItsWidthAsMeasured) {
  std::string job = ReadFile(SINGA_SOURCE_DIR "/examples/partitioning/alexnet.conf");
  for (const auto& [from, to] : {std::pair("filters: 96", "filters: 12"),
                                 {"filters: 256", "filters: 32"},
                                 {"filters: 256", "filters: 32"},
                                 {"filters: 384", "filters: 48"},
                                 {"filters: 384", "filters: 48"},
                                 {"4096", "512"},
                                 {"4096", "512"},
                                 {"batchsize: 128", "batchsize: 16"},
                                 {"steps: 10", "steps: 3"}}) {
    job = Replaced(job, from, to);
  }
  WriteFile("job.conf", job);
  ExpectBytesAsPredicted({}, 4);
  const size_t automatic = std::ranges::max(Meter::sent);
  ExpectBytesAsPredicted({"neuralnet.auto_partition=false"}, 4);
  EXPECT_LE(automatic, std::ranges::min(Meter::sent) / 3);
}

TEST_F(PartitionCost, TheEstimateOfMemoryIsNeverTooLow) {
  for (int seed = 0; seed < 60; ++seed) {
    const int count = 2 + seed % 3;
    // The larger batches keep small fixed costs from hiding what grows with them.
    const Job job = Job::FromString(RandomJob(2000 + seed, count).partitioned,
                                    Strings{"layer.data@train.store_conf.batchsize=240",
                                            "layer.data@test.store_conf.batchsize=300",
                                            "layer.data.random_conf.num_samples=590"});
    const DryRun dry_run(job, {.name = "cpu", .threads = 1}, {.workers = count});
    for (int worker = 0; worker < count; ++worker)
      EXPECT_GE(dry_run.EstimateMemory(worker).total_bytes,
                dry_run.Build(worker).memory.total_bytes)
          << worker << job.ToString();
  }
}

TEST_F(PartitionCost, ALimitThatCannotBeMetGetsThePlanAndAdvice) {
  WriteFile("job.conf", kWideMlp);
  const std::string options =
      " job.conf --workers 2 --set neuralnet.auto_partition=true --set memory_pool.limit_mib=5";
  const Outcome check = Singa("check" + options);
  EXPECT_TRUE(Ended(check, 1,
                    {"needs 7.", "the limit is 5.0 MiB", "largest layer is \"innerproduct2\"",
                     "use more workers"}));
  EXPECT_TRUE(Says(check.out, {"features", "Prediction"}));
  EXPECT_TRUE(Ended(Singa("train" + options), 1,
                    {"worker 0.0: out of memory", "largest layer is \"innerproduct2\""}));
  EXPECT_TRUE(Ended(Singa("check job.conf --set memory_pool.limit_mib=5"), 1,
                    {"neuralnet.auto_partition"}));
}

TEST_F(PartitionCost, AModelTooLargeForThisMachineIsStillPlanned) {
  WriteFile("job.conf", Replaced(Replaced(kWideMlp, "1001", "4000000"), "1001", "4000000"));
  const JobSummary summary = Check(
      {"neuralnet.auto_partition=true", "layer.innerproduct2.innerproduct_conf.num_output=250000"},
      8);
  EXPECT_TRUE(Says(summary.notices.back(), {"too large to be built here"}));
  EXPECT_NEAR(static_cast<double>(summary.param_bytes), 12e12 / 8, 1e10);
  EXPECT_EQ(summary.train_steps, 3);
}

TEST_F(PartitionCost, TheAutomaticPlanKeepsLayersThatShareStatisticsTogether) {
  WriteFile("job.conf", R"(train_steps: 1 neuralnet { auto_partition: true
      layer { type: kRandomInput store_conf { batchsize: 64 shape: 512 } }
      layer { name: "a" type: kBatchNorm } layer { type: kInnerProduct innerproduct_conf { num_output: 512 } }
      layer { type: kBatchNorm param {} param {} param { share_from: "a.running_mean" } }
      layer { type: kInnerProduct innerproduct_conf { num_output: 10 } } layer { type: kSoftmaxLoss } })");
  for (int gflops = 1; gflops < 2000; gflops *= 2) {
    const JobSummary summary = Check({fmt::format("cluster.hardware.gflops={}", gflops)}, 2);
    EXPECT_EQ(summary.layers[1].split, summary.layers[3].split);
  }
}

TEST_F(PartitionCost, TheAutomaticPlanFollowsTheHardwareAndKeepsWhatIsWritten) {
  WriteFile("job.conf", kWideMlp);
  const std::string automatic = "neuralnet.auto_partition=true";
  const std::string slow_device = "cluster.hardware.gflops=10";
  EXPECT_TRUE(
      SplitsOf(Check({automatic, slow_device}, 4)).starts_with("features, features, features, "));
  EXPECT_EQ(SplitsOf(Check({automatic, "cluster.hardware.latency_us=1e5",
                            "cluster.hardware.bandwidth_gbps=0.001"},
                           4)),
            "worker 0, worker 0, worker 0, worker 0, worker 0, worker 0, ");
  EXPECT_TRUE(SplitsOf(Check({automatic, slow_device, "layer.data.store_conf.batchsize=32768"}, 4))
                  .starts_with("samples, samples, samples, "));
  EXPECT_TRUE(SplitsOf(Check({automatic, slow_device, "layer.relu1.partition_dim=0"}, 4))
                  .starts_with("features, samples, features, "));
}

TEST_F(PartitionCost, CheckPrintsThePlanAndLabelsItsPrediction) {
  WriteFile("job.conf", kWideMlp);
  const std::string command =
      "check job.conf --set neuralnet.partition_dim=1 --bandwidth-gbps 25 --latency-us 5 --gflops "
      "80 ";
  EXPECT_TRUE(
      Says(Singa(command + "--workers 4").out,
           {"Split", "features", "Sends per step",
            "Prediction, not a measurement, for 25 Gbit/s, 5 us per message and 80 GFLOP/s"}));
  const Outcome many =
      Singa(command + "--workers 1024 --json --set layer.data.store_conf.batchsize=2048");
  const auto partition = nlohmann::json::parse(many.out).at("partition");
  EXPECT_EQ(partition.at("workers").back().at("last"), 1023);
  ASSERT_EQ(partition.at("predicted_scaling").size(), 11U);
  EXPECT_EQ(partition.at("predicted_scaling").back().at("workers"), 1024);
  EXPECT_GT(partition.at("predicted_scaling")[1].at("speedup"), 1.5);
  EXPECT_TRUE(Ended(Singa("check job.conf --bandwidth-gbps 0"), 2, {"--bandwidth-gbps"}));
}

TEST_F(PartitionCost, TheGraphShowsEachWorkersLayersAndBridges) {
  Edit("name: \"conv\"", R"(name: "co\"nv")");
  const std::string command =
      "check job.conf --workers 2 --set layer.head.partition_dim=1 --graph ";
  EXPECT_TRUE(Ended(Singa(command + "net.dot"), 0));
  EXPECT_TRUE(Says(ReadFile("net.dot"),
                   {"digraph", "label=\"worker 1\"", R"(co\"nv\nkConvolution\n[5, 4, 4, 4])",
                    R"(head\nkInnerProduct\n[10, 2])", R"(kBridgeSrc\nsplit)",
                    R"(kBridgeSrc\nslice)", R"(kBridgeDst\nconcat)", "s0_0 -> d0_1"}));
  EXPECT_TRUE(Ended(Singa("check job.conf --graph net.dot"), 0));
  EXPECT_EQ(ReadFile("net.dot").find("kBridge"), std::string::npos);
  EXPECT_TRUE(Ended(Singa(command + "job.conf"), 2, {"job.conf: this file is no graph"}));
  EXPECT_TRUE(Ended(Singa(command + "nowhere/net.dot"), 2, {"nowhere/net.dot: cannot write"}));
}

}  // namespace
}  // namespace singa::test
