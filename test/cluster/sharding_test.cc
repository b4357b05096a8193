// Workers that each hold a share of the updater's state, or of everything, train the model of one.

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "cluster/cluster_job.h"
#include "io/formats/safetensors.h"
#include "singa/job/inspect.h"
#include "singa/job/model.h"
#include "support/reports.h"
#include "train/checkpoint.h"

namespace singa::test {
namespace {

/// The parameter is the level. The net has enough units for them to take turns in the slots,
/// filters that are cut in the middle of a row, and a weight that two layers share.
class Sharded : public ClusterJob, public testing::WithParamInterface<const char*> {
 protected:
  Sharded() {
    Edit("seed: 7",
         fmt::format(
             "seed: 7 checkpoint_freq: 3 validate_freq: 5 cluster {{ shard: {} bucket_kib: 1 }}",
             GetParam()));
    Edit("layer { name: \"head\"", R"(
      layer { type: kConvolution convolution_conf { num_filters: 21 kernel: 3 pad: 1 } }
      layer { type: kInnerProduct innerproduct_conf { num_output: 20 } }
      layer { type: kInnerProduct innerproduct_conf { num_output: 20 } param { name: "w" } }
      layer { name: "block" repeat: 5 residual: true
              layer { type: kInnerProduct innerproduct_conf { num_output: 20 } } layer { type: kTanh } }
      layer { type: kInnerProduct frozen: true innerproduct_conf { num_output: 20 } }
      layer { type: kInnerProduct innerproduct_conf { num_output: 20 } param { share_from: "w" } }
      layer { name: "head")");
    Edit("momentum: 0.9", "momentum: 0.5");
  }

  static bool ShardsAll() { return GetParam() == std::string("kAll"); }

  RunResult Threads(const std::string& folder, int count, const Strings& overrides = {}) {
    workers = count;
    return Train(overrides, {.folder = folder, .existing = ExistingRun::kOverwrite});
  }

  static std::map<std::string, std::string> TensorsOf(const std::string& run, int64_t step) {
    Checkpoint checkpoint = CheckpointFolder(run + "/checkpoint").Load(step);
    checkpoint.model.tensors.merge(checkpoint.updater.tensors);
    std::map<std::string, std::string> bytes;
    for (const auto& [name, tensor] : checkpoint.model.tensors)
      bytes[name] = tensor.bytes.ToString();
    return bytes;
  }
};
INSTANTIATE_TEST_SUITE_P(As, Sharded, testing::Values("kState", "kAll"),
                         [](const auto& level) { return level.param; });

TEST_P(Sharded, WorkersTrainTheModelOfOne) {
  for (const Strings& way : {Strings(),
                             {"updater.accumulate=2"},
                             {"neuralnet.recompute=true"},
                             {"optimize.fuse=false"}}) {
    fs::remove_all("one");
    for (const int count : {2, 3, 5}) {
      SCOPED_TRACE(fmt::format("{} workers, {}", count, way.empty() ? "" : way.front()));
      Threads("run", count, way);
      EXPECT_LE(Drift("run", way), 1e-3);
      ExpectSameReports("run", "one");
    }
  }
}

TEST_P(Sharded, WithoutClippingACheckpointHasTheBitsOfAnUnshardedOne) {
  Edit("clip_norm: 2", "");
  Edit("type: kSGD momentum: 0.5", "type: kAdamW");
  Threads("run", 3);
  Threads("whole", 3, {"cluster.shard=kNone"});
  EXPECT_EQ(TensorsOf("run", 9), TensorsOf("whole", 9));
  EXPECT_EQ(WeightsOf("run/model.safetensors"), WeightsOf("whole/model.safetensors"));
  EXPECT_EQ(NamesIn("run/checkpoint/step9").size(), ShardsAll() ? 9 : 6);
  EXPECT_TRUE(io::ReadTensors("run/checkpoint/step9/updater.safetensors").tensors.empty());
  const std::vector<float> image = Images("other", 1).ToFloats();
  EXPECT_EQ(Model::Load("run/checkpoint/step9/model.safetensors").Predict(image),
            Model::Load("whole/checkpoint/step9/model.safetensors").Predict(image));
}

TEST_P(Sharded, ARunOfFourGoesOnWithThreeThenOneThenTwo) {
  workers = 4;
  EXPECT_FALSE(TrainUntil(3).finished);
  for (const auto& [count, step] : {std::pair(3, 5), {1, 7}}) {
    workers = count;
    EXPECT_EQ(TrainUntil(step, {}, ExistingRun::kResume).step, step);
  }
  workers = 2;
  EXPECT_TRUE(Resume().finished);
  EXPECT_LE(Drift("run"), 1e-3);
}

TEST_P(Sharded, SigkillOfAnyWorkerAlsoWhileShardsAreWrittenEndsInTheSameBits) {
  ASSERT_TRUE(Ended(Cli("whole", "nworkers_per_group=2"), 0));
  Strings points = {"gradient", "apply", "checkpoint", "updater_shard", "saved"};
  if (ShardsAll()) points.emplace_back("model_shard");
  for (const std::string& point : points) {
    for (const int worker : {0, 1}) {
      const std::string fault = fmt::format("kill=worker0.{}:{}:5", worker, point);
      fs::remove_all("run");
      EXPECT_TRUE(
          Ended(Cli("run", "nworkers_per_group=2", "", WithFaults(fault)), 0, {"restart 1 of 3"}))
          << fault;
      EXPECT_TRUE(SameResults("run", "whole")) << fault;
    }
  }
}

TEST_P(Sharded, MpiRanksResumeToTheSameBits) {
  if (!HasMpi()) GTEST_SKIP() << "the MPI module is not built";
  ASSERT_TRUE(Ended(Cli("whole", "", "", Mpirun(3)), 0));
  EXPECT_LE(Drift("whole"), 1e-3);
  EXPECT_NE(Cli("run", "", "", Mpirun(3, {"SINGA_FAULTS=kill=worker0.2:updater_shard:6"})).status,
            0);
  EXPECT_TRUE(Ended(Cli("run", "", "--resume", Mpirun(3)), 0, {"resuming at step 3"}));
  EXPECT_TRUE(SameResults("run", "whole"));
}

TEST_P(Sharded, AShardThatIsMissingDamagedOrOfAnotherStepIsNamedAndTheCheckpointBeforeIsUsed) {
  const std::string shard = "run/checkpoint/step10/updater.shard1.safetensors";
  const std::vector<std::pair<std::function<void()>, std::string>> harms = {
      {[&] { fs::remove(shard); }, "which is not beside it"},
      {[&] { fs::resize_file(shard, fs::file_size(shard) - 4); }, "updater.shard1.safetensors"},
      {[&] { WriteFile(shard, ReadFile(Replaced(shard, "step10", "step9"))); },
       "a shard of another checkpoint"}};
  Threads("whole", 2);
  for (const auto& [harm, complaint] : harms) {
    Threads("run", 2);
    harm();
    EXPECT_TRUE(Resume().finished);
    EXPECT_TRUE(Says(notices, {complaint, "trying the checkpoint before it"}));
    EXPECT_EQ(WeightsOf("run/model.safetensors"), WeightsOf("whole/model.safetensors"));
  }
}

TEST_P(Sharded, AWorkerThatDoesNotSeeTheRunFolderSendsItsShardToTheFirst) {
  if (!HasMpi()) GTEST_SKIP() << "the MPI module is not built";
  Launch launch = Mpirun(2);
  launch.launcher.insert(launch.launcher.end(),
                         {"/bin/sh", "-c", R"(exec "$0" "$@" --out "run$OMPI_COMM_WORLD_RANK")"});
  ASSERT_TRUE(Ended(Singa("train job.conf --threads 1", launch), 0));
  EXPECT_EQ(NamesIn("run0/checkpoint/step9"),
            (Strings{"manifest.json", "model.safetensors", "updater.safetensors"}));
  Threads("shared", 2);
  EXPECT_EQ(TensorsOf("run0", 9), TensorsOf("shared", 9));
}

TEST_P(Sharded, ShardsThatDoNotFitTheDiskAreRemoved) {
  const Outcome outcome =
      Cli("run", "", "--workers 2 --set validate_freq=0", {.file_size_limit = 8000});
  EXPECT_TRUE(Ended(outcome, 1, {".shard", "File too large"}));
  EXPECT_EQ(NamesIn("run/checkpoint/.step0.partial"), Strings());
}

TEST_P(Sharded, TheBestModelIsThatOfOneWorker) {
  // Training makes it worse on these.
  std::string wrong = Images("val", 20).labels;
  for (char& label : wrong) label = static_cast<char>((label + 1) % 3);
  WriteFile("val-labels", Idx(kIdxByte, {20}, wrong));
  Edit("clip_norm: 2", "");
  const RunResult whole = Threads("whole", 2, {"cluster.shard=kNone"});
  ASSERT_EQ(whole.model.filename(), "best.safetensors");
  const RunResult sharded = Threads("run", 2);
  EXPECT_EQ(WeightsOf(sharded.model), WeightsOf(whole.model));
  EXPECT_NEAR(MetricOf(sharded.test, "loss"), MetricOf(whole.test, "loss"), 1e-5);
}

TEST_P(Sharded, CheckCountsOnlyAWorkersShare) {
  Edit("repeat: 5", "repeat: 60");
  Edit("type: kSGD momentum: 0.5", "type: kAdam");
  const auto bytes = [](const Strings& overrides) {
    return static_cast<double>(
        CheckJob(Read(overrides), {.name = "cpu"}, {.workers = 4}).param_bytes);
  };
  EXPECT_NEAR(bytes({}) / bytes({"cluster.shard=kNone"}), ShardsAll() ? 0.35 : 0.63, 0.1);
}

TEST_P(Sharded, WhatRulesItOutIsNamed) {
  workers = 2;
  for (const auto& [override, reason] : {std::pair("cluster.exchange=kServers", "has servers"),
                                         {"cluster.compression=kBF16", "compressed gradients"},
                                         {"layer.head.partition_dim=1", "is partitioned"},
                                         {"debug=true", "`debug` needs whole gradients"}})
    EXPECT_TRUE(Refused({override}, {"job.conf:", "cannot shard as", reason}));
}

using ShardedByDefault = ClusterJob;

TEST_F(ShardedByDefault, IsALargeModelsStateAndSendsNoMore) {
  Edit("train_steps: 10", "train_steps: 1");
  workers = 3;
  const auto has_shards = [&](const Strings& overrides) {
    Train(overrides, {.existing = ExistingRun::kOverwrite});
    return fs::exists("run/checkpoint/step1/updater.shard2.safetensors");
  };
  EXPECT_FALSE(has_shards({}));
  Edit("layer { name: \"head\"",
       "layer { type: kInnerProduct innerproduct_conf { num_output: 17000 } } layer { name: "
       "\"head\"");
  EXPECT_TRUE(has_shards({}));
  EXPECT_FALSE(has_shards({"updater.momentum=0"}));
  const auto sent = [](const Strings& overrides) {
    return BenchJob(Read(overrides), {.threads = 1}, {.workers = 3}, {.duration{}}).bytes_per_step;
  };
  EXPECT_NEAR(sent({}) / sent({"cluster.shard=kNone"}), 1, 0.001);
}

}  // namespace
}  // namespace singa::test
