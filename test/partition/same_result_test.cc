// However a model is split, it trains as on one worker.

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "cluster/cluster_job.h"
#include "io/formats/safetensors.h"
#include "partition/random_job.h"
#include "singa/job/inspect.h"

namespace singa::test {
namespace {

class Partitioned : public ClusterJob {
 protected:
  /// Each call takes the next seed, so --gtest_repeat goes on to new nets.
  void ExpectRandomJobToAgree(int count, const std::string& more = "") {
    static uint64_t seed = 0;
    const RandomJob job(++seed, count);
    SCOPED_TRACE(fmt::format("on {} workers:\n{}", count, job.partitioned));
    for (const char* folder : {"run", "one", "first"}) fs::remove_all(folder);
    WriteFile("job.conf", job.partitioned + more);
    workers = count;
    RunResult split;
    ASSERT_NO_THROW(split = Train());

    WriteFile("job.conf", job.plain);
    const RunResult one = Driver(Read(), {.name = "cpu", .threads = 1}).Train({.folder = "one"});
    EXPECT_LE(Drift("run"), 1e-3);
    EXPECT_EQ(MetricOf(split.test, "samples"), 11);
    EXPECT_NEAR(MetricOf(split.test, "loss"), MetricOf(one.test, "loss"), 1e-4);
  }

  /// Trains an example in two processes, by plain SGD for a few steps.
  void ExpectExampleToAgree(const std::string& name, const Strings& overrides) {
    fs::copy_file(SINGA_SOURCE_DIR "/examples/partitioning/" + name + ".conf", "job.conf",
                  fs::copy_options::overwrite_existing);
    Strings all = {"train_steps=6", "warmup_steps=0",
                   "updater={ momentum: 0.9 learning_rate { base_lr: 0.02 } }"};
    all.insert(all.end(), overrides.begin(), overrides.end());
    Strings words = Words("run", "");
    for (const std::string& assignment : all) words.insert(words.end(), {"--set", assignment});
    EXPECT_TRUE(Ended(Command(words, {}).Finish(), 0, {"2 workers in 2 processes"}));
    all.emplace_back("cluster.nworkers_per_group=1");
    EXPECT_LE(Drift("run", all), 1e-3);
  }

  const Strings own_images = {"layer.data@train.store_conf.path=train-images",
                              "layer.data@test.store_conf.path=test-images"};
};

TEST_F(Partitioned, RandomNetsAndSplitsTrainTheModelOfOneWorker) {
  for (int i = 0; i < 90 && !HasFailure(); ++i) ExpectRandomJobToAgree(2 + i % 3);
}

TEST_F(Partitioned, SoTheyDoOnSimulatedGpus) {
  const ScopedVariable module("SINGA_CUDA_MODULE", ModulePath("simulated_cuda").c_str());
  SINGA_NEED_DEVICE("cuda:1");
  device = "cuda:0,1";
  // Two workers sum over NCCL, and three share the GPUs and sum through the host.
  for (int i = 0; i < 9 && !HasFailure(); ++i)
    ExpectRandomJobToAgree(i % 3 == 2 ? 3 : 2, "precision: kFloat32");
}

TEST_F(Partitioned, TheExampleWithASplitClassifierAgreesAcrossProcesses) {
  ExpectExampleToAgree("split_classifier", own_images);
}

TEST_F(Partitioned, TheExampleGptSplitByHeadsAgreesAcrossProcesses) {
  ExpectExampleToAgree("gpt_by_heads", {"layer.data.store_conf.path=" SINGA_SOURCE_DIR "/LICENSE",
                                        "validate_freq=0", "validate_after=0"});
}

TEST_F(Partitioned, TheExamplePipelineAgreesAcrossProcesses) {
  ExpectExampleToAgree("pipeline", own_images);
}

TEST_F(Partitioned, UnderMpirunBridgesUseSocketsAndTheBitsAreTheSame) {
  if (!HasMpi()) GTEST_SKIP() << "there is no mpirun";
  Edit("name: \"head\"", "name: \"head\" partition_dim: 1");
  EXPECT_TRUE(Ended(Cli("run", "", "", Mpirun(2)), 0, {"2 workers in 2 processes"}));
  Cli("threads", "", "--workers 2");
  EXPECT_TRUE(SameResults("run", "threads"));
}

TEST_F(Partitioned, ALoneWorkerCutsTheSameMicroBatchesAndBothSaySo) {
  Edit(" clip_norm: 2", "");  // Workers add up the norm in another order, which may change a bit.
  const Strings stages = {"layer.conv.location=0", "layer.head.location=1"};
  Train(stages, {.folder = "lone"});
  EXPECT_TRUE(Says(notices, {"has only one; give --workers",
                             "each micro-batch of 2, and not from the whole batch of 10"}));
  workers = 2;
  Train(stages);
  EXPECT_EQ(Split(notices).size(), 1U);
  EXPECT_TRUE(Says(notices, {PlaceOf("layer { type: kBatchNorm"), "each micro-batch of 2"}));
  EXPECT_EQ(WeightsOf("run/model.safetensors"), WeightsOf("lone/model.safetensors"));
  EXPECT_LE(Drift("run", {"layer.data@train.store_conf.batchsize=2", "updater.accumulate=5"}),
            1e-3);
}

TEST_F(Partitioned, ReportsAndTheBestModelAreThoseOfOneWorker) {
  Edit("seed: 7", "seed: 7 validate_freq: 3");
  const Strings cut = {"neuralnet.micro_batches=2"};
  const RunResult one = Train(cut, {.folder = "one"});
  const Strings lines = Split(ReadFile("one/metrics.jsonl"));
  workers = 3;
  for (const char* exchange : {"cluster.exchange=kAllReduce", "cluster.nservers_per_group=2"}) {
    const RunResult split =
        Train({cut[0], "layer.conv.partition_dim=1", "layer.head.location=2", exchange},
              {.existing = ExistingRun::kOverwrite});
    EXPECT_EQ(Split(ReadFile("run/metrics.jsonl")).size(), lines.size());
    for (const char* name : {"loss", "accuracy", "samples"})
      EXPECT_NEAR(MetricOf(split.validation, name), MetricOf(one.validation, name), 1e-5);
    const io::TensorFile best = io::ReadTensors("run/best.safetensors");
    for (const auto& [name, tensor] : io::ReadTensors("one/best.safetensors").tensors)
      EXPECT_THAT(best.tensors.at(name).ToFloats(),
                  testing::Pointwise(testing::FloatNear(1e-5), tensor.ToFloats()))
          << name;
  }
}

TEST_F(Partitioned, UnrolledNetsRbmsAndCarriedStateAgreeToo) {
  const std::string text =
      R"(layer { name: "data" type: kTextInput store_conf { path: "job.conf" batchsize: 6 }
                                      text_conf { length: 4 contiguous: true } })";
  const std::map<std::string, Strings> nets = {
      {text + R"(unroll_len: 4 layer { type: kEmbedding embedding_conf { feature_dim: 5 } }
          layer { name: "a" type: kGRUCell gru_conf { dim_hidden: 4 } }
          layer { name: "b" type: kInnerProduct innerproduct_conf { num_output: 90 } } layer { type: kSoftmaxLoss })",
       {"layer.a.location=1", "layer.b.partition_dim=1"}},
      {text + R"(layer { name: "a" type: kEmbedding embedding_conf { feature_dim: 5 } }
          layer { name: "b" type: kLSTM recurrent_conf { hidden_size: 4 carry_state: true } }
          layer { type: kDense } layer { type: kSoftmaxLoss })",
       {"layer.a.location=0", "layer.b.location=1"}},
      {R"(layer { type: kRandomInput random_conf { values: kReals } store_conf { batchsize: 6 shape: 7 } }
          layer { name: "a" type: kRBMVis } layer { name: "b" type: kRBMHid rbm_conf { hdim: 5 } })",
       {"layer.a.location=0", "layer.b.location=1"}}};
  workers = 2;
  for (const auto& [net, by_hand] : nets) {
    fs::remove_all("one");
    fs::remove_all("first");
    WriteFile(
        "job.conf",
        "train_steps: 4 updater { accumulate: 2 learning_rate { base_lr: 0.3 } } neuralnet { " +
            net + " }");
    for (const Strings& split :
         {by_hand,
          {"neuralnet.auto_partition=true", "cluster.hardware={ latency_us: 0 gflops: 0.01 }"}}) {
      Train(split, {.existing = ExistingRun::kOverwrite});
      EXPECT_LE(Drift("run"), 1e-3) << net << split.front();
    }
  }
}

TEST_F(Partitioned, InBf16ASplitNetFollowsOneGpu) {
  const ScopedVariable module("SINGA_CUDA_MODULE", ModulePath("simulated_cuda").c_str());
  SINGA_NEED_DEVICE("cuda:1");
  device = "cuda:0";
  Train({"precision=kBF16"}, {.folder = "one"});
  device = "cuda:0,1";
  Train({"precision=kBF16", "layer.conv.partition_dim=1", "layer.head.location=1"});
  EXPECT_LE(Drift("run"), 0.03);  // bfloat16 has two to three digits.
}

TEST_F(Partitioned, GroupsOfSplitWorkersLearn) {
  workers = 2;
  for (const char* kind : {"cluster.server_worker_separate=true", "cluster.nserver_groups=2",
                           "cluster.nworkers_per_procs=4"}) {
    const RunResult result =
        Train({"cluster.nworker_groups=2", "cluster.staleness=1", kind, "train_steps=60",
               "checkpoint_freq=25", "layer.conv.partition_dim=1", "layer.head.location=1"},
              {.existing = ExistingRun::kOverwrite});
    EXPECT_GT(MetricOf(result.test, "accuracy"), 0.8) << kind;
  }
}

TEST_F(Partitioned, AnyPartitioningResumesAnyOther) {
  Edit("type: kSGD momentum: 0.9", "type: kAdam");
  Edit("kernel: 3", "kernel: 3 bias_term: false");  // Adam would blow up the noise in its gradient.
  const std::string whole_batch = "neuralnet.micro_batches=1";
  workers = 3;
  TrainUntil(3, {whole_batch, "neuralnet.partition_dim=1"});
  workers = 2;
  TrainUntil(5,
             {whole_batch, "layer.conv.location=1", "layer.head.location=0",
              "cluster.nservers_per_group=2"},
             ExistingRun::kResume);
  EXPECT_EQ(notices.find("the job has changed"), std::string::npos) << notices;
  workers = 1;
  TrainUntil(8, {whole_batch}, ExistingRun::kResume);
  workers = 4;
  EXPECT_TRUE(Resume({whole_batch, "layer.conv.partition_dim=1"}).finished);
  EXPECT_LE(Drift("run"), 1e-3);
}

TEST_F(Partitioned, FirstWeightsReachEveryPart) {
  Train({}, {.folder = "base"});
  Edit("seed: 7", "seed: 8 checkpoint_path: \"base\"");
  workers = 2;
  Train({"layer.conv.partition_dim=1", "layer.head.location=1"});
  EXPECT_LE(Drift("run"), 1e-3);
}

TEST_F(Partitioned, ALossThatIsNotFiniteNamesItsLayerOnAnyWorker) {
  workers = 2;
  EXPECT_TRUE(Fails(
      [&] {
        Train({"layer.conv.location=0", "layer.head.location=1",
               "layer.head.param={ init { type: kConstant value: 3e38 } }"});
      },
      {"step 0: the loss is not finite, first in layer \"head\""}));
}

TEST_F(Partitioned, AStopInAnEvaluationEndsAllTheWorkers) {
  workers = 2;
  std::atomic<bool> stop = false;
  const RunResult result = Train(
      {"layer.conv.location=0", "layer.head.location=1"},
      {.stop = &stop, .on_report = [&](const Report& report) { stop = report.phase == "val"; }});
  EXPECT_FALSE(result.finished);
  EXPECT_EQ(result.step, 10);
}

}  // namespace
}  // namespace singa::test
