// What a job, or a layer of a user's, may ask of partitioning.

#include <fmt/core.h>

#include <mutex>
#include <set>
#include <thread>

#include "cluster/cluster_job.h"
#include "singa/singa.h"

namespace singa::test {
namespace {

/// y = s x W^T, where each worker has some rows of W, and all have the scalar s.
class ScaledProduct : public Layer {
 public:
  static inline std::mutex mutex;
  static inline std::multiset<std::string> parts;

  std::vector<Option> options() override { return {{"mistake", &mistake_, ""}}; }

  void Setup(const LayerProto& /*proto*/, Sources /*srclayers*/) override {
    const int64_t in = input_shape().Sample().elements();
    const int64_t out = own_features(7).size();
    weight_ = DeclareParam({.role = "weight",
                            .shape = {mistake_ == "weight" ? 7 : out, in},
                            .fan_in = in,
                            .feature_axis = 0});
    scale_ = DeclareParam({.role = "scale", .shape = {1}, .constant = 1});
    DeclareOutput({input_shape()[0], mistake_ == "output" ? 7 : out});
  }

  int partition_dimension() const override { return 1; }
  ConnectionType connection_type(size_t /*input*/) const override {
    return ConnectionType::kOneToAll;
  }
  void SetupAfterPartition(const LayerProto& proto, Sources srclayers) override {
    Setup(proto, srclayers);
    const std::scoped_lock lock(mutex);
    if (partition_type() == PartitionType::kFeatures)
      parts.insert(
          fmt::format("{} on {} from {}", partitionid(), locationid(), own_features(7).begin));
  }

  void ComputeFeature(bool /*training*/, Sources /*srclayers*/) override {
    Store(scale_->data() *
              MatMul(Reshape(input(), {input_shape()[0], -1}), Transpose(weight_->data(), 0, 1)),
          {output()});
  }

 private:
  std::string mistake_;
  Param* weight_ = nullptr;
  Param* scale_ = nullptr;
};
SINGA_REGISTER(ScaledProduct);

/// Subtracts the batch's mean from what a sub-layer makes.
class Centred final : public Layer {
 public:
  void Setup(const LayerProto& /*proto*/, Sources /*srclayers*/) override {
    DeclareOutput(
        input_shape(DeclareSubLayer("type: kInnerProduct innerproduct_conf { num_output: 5 }")));
  }
  int partition_dimension() const override { return -1; }
  void ComputeFeature(bool /*training*/, Sources /*srclayers*/) override {
    Store(input(1) - Mean(input(1), 0), {output()});
  }
};
SINGA_REGISTER(Centred);

/// Runs both passes in one go, and around them swaps a blob with the other worker.
class Greeter final : public BPWorker {
 public:
  using BPWorker::BPWorker;
  static inline std::atomic<int> greetings = 0;

  void TrainOneBatch(int64_t step, Performance& performance) override {
    const Blob blob{1 - worker_id(),
                    {.step = step},
                    Full({3}, static_cast<float>(worker_id()), train_net().options().device)};
    SendBlob(blob);
    TrainStep(step, performance, [&](bool last) {
      Forward(step, train_net(), true);
      Backward(step, train_net(), last);
    });
    ReceiveBlobs({&blob, 1});
    greetings += blob.tensor.ToVector() == std::vector(3, static_cast<float>(blob.worker)) ? 1 : 0;
  }
};
SINGA_REGISTER(Greeter);

/// Counts the micro-batches between two of its kind, of which the second is slow.
class Counter final : public Layer {
 public:
  static inline std::atomic<int> ahead = 0, furthest = 0;

  std::vector<Option> options() override { return {{"step", &step_, ""}}; }
  void ComputeFeature(bool training, Sources /*srclayers*/) override {
    if (step_ < 0) std::this_thread::sleep_for(std::chrono::milliseconds(2));
    if (training) ahead += step_;
    if (step_ > 0) furthest = std::max(furthest.load(), ahead.load());
    Store(input(), {output()});
  }

 private:
  int step_ = 0;
};
SINGA_REGISTER(Counter);

class WholeRule final : public UpdateRule {
 public:
  void Update(const Step& /*step*/) override {}
};
SINGA_REGISTER(WholeRule);

class PartitionRequest : public ClusterJob {
 protected:
  PartitionRequest() { workers = 2; }

  static void PutBeforeHead(const std::string& layers) {
    Edit("layer { name: \"head\"", layers + " layer { name: \"head\"");
  }

  std::string SplitsOf(const Strings& overrides) const {
    std::string splits;
    for (const LayerSummary& layer :
         CheckJob(Read(overrides), {.name = "cpu"}, {.workers = workers}).layers)
      splits += layer.split.empty() ? "" : layer.split + ", ";
    return splits;
  }
};

TEST_F(PartitionRequest, LayersThatSayNothingFollowTheirSourceWhereThatIsFree) {
  EXPECT_EQ(SplitsOf({"layer.conv.partition_dim=1"}),
            "features, features, features, features, samples, samples, ");
  EXPECT_EQ(SplitsOf({"layer.conv.partition_dim=-1"}),
            "worker 0, samples, samples, samples, samples, samples, ");
  EXPECT_EQ(SplitsOf({"layer.relu1.location=1"}),
            "samples, samples, worker 1, worker 1, worker 1, worker 1, ");
  Edit("layer { name: \"head\"",
       "layer { location: 1 layer { type: kTanh partition_dim: -1 } } layer { name: \"head\"");
  EXPECT_TRUE(SplitsOf({}).ends_with("samples, worker 1, worker 1, worker 1, "));
  Edit("layer { location: 1 layer { type: kTanh partition_dim: -1 } }", "");
  workers = 4;  // Too many for the three scores.
  EXPECT_EQ(SplitsOf({"neuralnet.partition_dim=1"}),
            "features, features, features, features, samples, samples, ");
}

TEST_F(PartitionRequest, AnImpossibleOneNamesTheLayerAndWhatWouldWork) {
  Edit("name: \"loss\"", "name: \"loss\" partition_dim: 1");
  EXPECT_TRUE(Refused({}, {PlaceOf("partition_dim"),
                           "layer \"loss\": this kSoftmaxLoss cannot be split by features",
                           "partition_dim: 0", "-1"}));
  Edit("partition_dim: 1", "");
  EXPECT_TRUE(Refused({"layer.head.location=2"},
                      {"layer \"head\": its location is 2", "from 0 to 1, or use 3 workers"}));
  EXPECT_TRUE(Refused({"layer.head.location=1", "layer.head.partition_dim=1"},
                      {"layer \"head\"", "remove one of the two"}));
  EXPECT_TRUE(
      Refused({"neuralnet.micro_batches=3"}, {"a batch of 10 cannot be cut into 3", "divisor"}));
  workers = 4;
  EXPECT_TRUE(Refused(
      {"layer.head.partition_dim=1"},
      {"layer \"head\": its features come in 3 parts, too few for 4 workers", "partition_dim: 0"}));
  EXPECT_TRUE(
      Refused({"layer.conv.partition_dim=0", "layer.head.location=1", "neuralnet.micro_batches=5"},
              {"layer \"conv\": 4 workers cannot share a micro-batch of 2", "partition_dim: 1"}));
  EXPECT_TRUE(Refused({"layer.conv.partition_dim=1", "updater={ user_type: 'WholeRule' }"},
                      {"workers hold parts of \"conv.weight\"", "elementwise()"}));
  EXPECT_FALSE(fs::exists("run/resolved.conf"));
}

TEST_F(PartitionRequest, LayersThatShareAParameterMustCutItAlike) {
  PutBeforeHead(R"(layer { type: kInnerProduct innerproduct_conf { num_output: 4 } }
      layer { name: "a" type: kInnerProduct innerproduct_conf { num_output: 4 } partition_dim: 1 }
      layer { name: "b" type: kInnerProduct innerproduct_conf { num_output: 4 } param { share_from: "a.weight" } })");
  EXPECT_TRUE(
      Refused({}, {"layer \"b\": it shares \"a.weight\" with \"a\"", "split both by samples"}));
  Train({"layer.b.partition_dim=1"});
  EXPECT_LE(Drift("run"), 1e-3);
}

TEST_F(PartitionRequest, APipelineThatCannotOverlapSaysWhy) {
  const auto notices_of = [&](const Strings& overrides) {
    Train(overrides, {.existing = ExistingRun::kOverwrite});
    return notices;
  };
  EXPECT_TRUE(Says(notices_of({"layer.relu1.location=0", "layer.head.location=1"}),
                   {"layer \"conv\" has no location", "take turns"}));
  EXPECT_TRUE(
      Says(notices_of({"layer.conv.location=0", "layer.relu1.location=1", "layer.head.location=0"}),
           {"layer \"head\" is on worker 0, which also has an earlier stage"}));
  workers = 3;
  EXPECT_TRUE(Says(notices_of({"layer.conv.location=0", "layer.head.location=2"}),
                   {"no layer runs on worker 1"}));
}

TEST_F(PartitionRequest, AFieldThatCannotActSaysSoAndChangesNothing) {
  PutBeforeHead(
      R"(layer { layer { type: kLRN } partition_dim: 1 } layer { type: kTanh include: kTest location: 7 }
                   layer { type: kCSVOutput store_conf { path: "out.csv" } location: 1 })");
  Train({"layer.conv.location=0"});
  EXPECT_TRUE(Says(
      notices, {"location has no effect outside training", "location has no effect on an output",
                "no layer that it applies to can be split by features"}));
  EXPECT_EQ(notices.find("micro-batch"), std::string::npos);
  EXPECT_LE(Drift("run"), 1e-3);
}

TEST_F(PartitionRequest, AFrozenStageStaysOnlyAsFarAheadAsOneThatLearns) {
  Edit("layer { type: kBatchNorm }", R"(layer { user_type: "Counter" user_conf { step: 1 } }
      layer { user_type: "Counter" user_conf { step: -1 } location: 1 })");
  Counter::ahead = Counter::furthest = 0;
  Train({"layer.conv.location=0", "layer.conv.frozen=true", "updater.accumulate=50",
         "train_steps=1"});
  EXPECT_EQ(Counter::furthest, 2);
}

TEST_F(PartitionRequest, AUsersLayerIsSplitThroughItsMethods) {
  PutBeforeHead(R"(layer { name: "own" user_type: "ScaledProduct" partition_dim: 1 })");
  workers = 3;
  ScaledProduct::parts.clear();
  Train({"validate_steps=0", "test_steps=0"});
  EXPECT_EQ(ScaledProduct::parts,
            (std::multiset<std::string>{"0 on 0 from 0", "1 on 1 from 2", "2 on 2 from 4"}));
  EXPECT_LE(Drift("run"), 1e-3);
  fs::remove_all("run");
  EXPECT_TRUE(Refused({"layer.own.user_conf.mistake=output"},
                      {"layer \"own\": its output is [10, 7]", "is [10, 2]", "own_features()"}));
  EXPECT_TRUE(Refused({"layer.own.user_conf.mistake=weight"},
                      {"layer \"own\": its weight is [7, 64]", "is [2, 64]"}));
}

TEST_F(PartitionRequest, ALayerThatMixesSamplesStaysWholeWithItsSubLayers) {
  PutBeforeHead(R"(layer { name: "own" user_type: "Centred" })");
  EXPECT_TRUE(Refused({}, {"layer \"own\": it needs all the samples", "partition_dim: -1"}));
  const Strings stages = {"layer.conv.location=0", "layer.own.location=1"};
  for (workers = 1; workers <= 2; ++workers)
    EXPECT_TRUE(Refused(stages, {"layer \"own\": it needs all the samples", "micro_batches: 1"}));
  workers = 2;
  for (const Strings& whole : {Strings{"layer.own.partition_dim=-1"},
                               {stages[0], stages[1], "neuralnet.micro_batches=1"}}) {
    Train(whole, {.existing = ExistingRun::kOverwrite});
    EXPECT_LE(Drift("run"), 1e-3);
  }
}

TEST_F(PartitionRequest, AUsersWorkerRunsAPipelineAndPassesBlobs) {
  const Strings stages = {"layer.conv.location=0", "layer.head.location=1"};
  Greeter::greetings = 0;
  Train({stages[0], stages[1], "train_one_batch.user_alg=Greeter"});
  EXPECT_EQ(Greeter::greetings, 20);
  EXPECT_LE(Drift("run", stages), 1e-3);
}

TEST_F(PartitionRequest, AnEvaluationsOwnLayersGoWhereTheParametersAre) {
  Edit("name: \"head\"", "name: \"head\" exclude: kTest");
  Edit(
      "layer { name: \"loss\"",
      R"(layer { name: "twin" type: kInnerProduct include: kTest innerproduct_conf { num_output: 3 }
      param { share_from: "head.weight" } param { share_from: "head.bias" } }
      layer { type: kCSVOutput include: kTest store_conf { path: "scores.csv" } } layer { name: "loss")");
  workers = 1;
  const double loss = MetricOf(Train().test, "loss");
  workers = 2;
  for (const char* split : {"layer.head.partition_dim=1", "layer.head.location=1"}) {
    fs::remove("scores.csv");
    EXPECT_NEAR(MetricOf(Train({split}, {.existing = ExistingRun::kOverwrite}).test, "loss"), loss,
                1e-5);
    EXPECT_EQ(Split(ReadFile("scores.csv")).size(), 30U);
  }
}

}  // namespace
}  // namespace singa::test
