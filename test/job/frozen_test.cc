// What frozen parameters cost in memory and in checkpoints, and models that are mapped from files.

#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/bfloat16.h"
#include "core/random.h"
#include "core/tensor_access.h"
#include "io/formats/safetensors.h"
#include "net/net_setup.h"
#include "net/param_store.h"
#include "singa/singa.h"
#include "support/arrays.h"
#include "support/command.h"
#include "support/gpus.h"
#include "support/tiny_job.h"

namespace singa::test {
namespace {

/// A gradient passes through the frozen layers, of which each kind takes bfloat16 in another way.
constexpr const char* kTrunk = R"(name: "trunk" frozen: true
  layer { name: "conv" type: kConvolution convolution_conf { num_filters: 128 kernel: 3 bias_term: false } }
  layer { name: "wide" type: kInnerProduct innerproduct_conf { num_output: 2050 bias_term: false } }
  layer { type: kTanh }
  layer { name: "back" type: kInnerProduct innerproduct_conf { num_output: 36 bias_term: false transpose: true } })";

class Frozen : public TinyJob {
 protected:
  Frozen() {
    WriteTrunk("bf16.safetensors", true);
    WriteTrunk("f32.safetensors", false);
    Edit("layer { name: \"head\"", fmt::format("layer {{ {} }} layer {{ name: \"head\"", kTrunk));
    Edit("neuralnet {", "weights_conf { fresh: ['conv.*', 'batchnorm1.*', 'head.*'] } neuralnet {");
  }

  /// Both types get the same values, all of which bfloat16 can hold.
  static void WriteTrunk(const fs::path& path, bool narrow, uint64_t key = 1) {
    io::TensorFile file;
    for (const auto& [name, shape] : shapes) {
      std::vector<uint16_t> halves(shape.elements());
      std::vector<float> floats(shape.elements());
      for (size_t i = 0; i < halves.size(); ++i) {
        halves[i] = ToBFloat16(static_cast<float>(RandomUniform(key, i) - 0.5) / 8);
        floats[i] = FromBFloat16(halves[i]);
      }
      file.tensors[name] = {narrow ? "BF16" : "F32",
                            {shape.begin(), shape.end()},
                            narrow ? Bytes(halves) : Bytes(floats)};
    }
    WriteFile(path, io::SerializeTensors(file));
  }

  static std::unique_ptr<NeuralNet> BuildTrunk(const fs::path& weights, NetOptions options = {},
                                               int64_t rows = 2) {
    options.input_gradients = {"x"};
    options.output_gradients = {"trunk.back"};
    return NetBuilder().Input("x", {rows, 4, 4, 4}).Add(kTrunk).Weights(weights).Build(options);
  }

  /// Returns the output, and after it the input's gradient.
  static std::vector<float> BothPasses(NeuralNet& net) {
    std::vector<float> x(net.batch_size() * 64);
    for (size_t i = 0; i < x.size(); ++i) x[i] = static_cast<float>(RandomUniform(3, i));
    net.Feed(0, x);
    net.Forward(true);
    std::vector<float> results = net.layer("trunk.back").data().ToVector();
    net.BackwardFrom({Full({net.batch_size(), 36}, 1, net.options().device)});
    std::ranges::copy(net.layer("x").grad().ToVector(), std::back_inserter(results));
    return results;
  }

  static Strings BasesOf(const fs::path& run) {
    Strings names = NamesIn(run / "checkpoint");
    std::erase_if(names, [](const std::string& name) { return !name.starts_with("base-"); });
    return names;
  }

  static inline const std::map<std::string, Shape> shapes = {{"trunk.conv.weight", {128, 4, 3, 3}},
                                                             {"trunk.wide.weight", {2050, 512}},
                                                             {"trunk.back.weight", {2050, 36}}};
  static constexpr double kElements = 128 * 36 + 2050 * 512 + 2050 * 36;
  const Strings narrow = {"checkpoint_path=bf16.safetensors", "train_steps=6", "checkpoint_freq=2"};
};

TEST_F(Frozen, AModelInInt8RoundsWhatItsRunHasRounded) {
  if (Device::Open({.name = "cpu", .precision = Precision::kInt8})->precision() != Precision::kInt8)
    GTEST_SKIP() << "this CPU has no AVX2";
  Edit("layer { name: \"head\"", R"(layer { name: "own" type: kInnerProduct
      innerproduct_conf { num_output: 200 } } layer { name: "head")");
  Edit("'head.*'", "'head.*', 'own.*'");
  const RunResult run = Train({"checkpoint_path=bf16.safetensors", "precision=kInt8"});
  const Model model = Model::Load("run", {.overrides = {"optimize.fuse=false"}});
  EXPECT_NEAR(MetricOf(model.Test(), "loss"), MetricOf(run.test, "loss"), 1e-6);
  // A mean loss would let the errors of rounding cancel.
  std::vector<float> samples(30 * model.input_shape().elements());
  for (size_t i = 0; i < samples.size(); ++i)
    samples[i] = static_cast<float>(255 * RandomUniform(1, i));
  const auto features = [&](const Strings& overrides) {
    return Model::Load("run", {.overrides = overrides, .outputs = {"own"}}).Predict(samples);
  };
  const std::vector<float> own = features({"optimize.fuse=false"});
  for (const char* precision : {"precision=kInt8", "precision=kFloat32"}) {
    const std::vector<float> other = features({"optimize.fuse=false", precision});
    float gap = 0;
    for (size_t i = 0; i < own.size(); ++i) gap = std::max(gap, std::fabs(own[i] - other[i]));
    EXPECT_GT(gap, 1e-5) << precision;
  }
}

TEST_F(Frozen, ABf16ParameterCostsAtMostTwoPointOneBytes) {
  const auto pool = std::make_shared<CachingMemPool>();
  const auto net =
      BuildTrunk("bf16.safetensors", {.device = Device::Open({.threads = 1, .pool = pool})});
  BothPasses(*net);
  // The pool has everything: the activations, and what is widened in a pass, too.
  EXPECT_LE(static_cast<double>(net->setup().params->bytes()) / kElements, 2.01);
  EXPECT_LE(static_cast<double>(pool->stats().peak - net->arena_bytes()) / kElements, 2.1);
  EXPECT_LE(net->arena_bytes(),
            BuildTrunk("f32.safetensors", {.device = net->options().device})->arena_bytes() +
                2 * AlignUp(128 * 36 * 4));
  for (const Param* param : net->params()) EXPECT_FALSE(param->grad().defined());
}

TEST_F(Frozen, Bf16GivesTheResultsOfTheSameValuesAsFloat32) {
  std::vector<DeviceOptions> devices = {{.name = "cpu"}, {.name = "cpu", .wide_vectors = false}};
  if (!WhyUnavailable("simulated:0")) {
    devices.push_back({.name = "simulated:0", .precision = Precision::kFloat32});
    devices.push_back({.name = "simulated:0", .precision = Precision::kBF16});
  }
  for (const DeviceOptions& options : devices) {
    for (const int64_t rows : {1, 7}) {
      const auto net = BuildTrunk("bf16.safetensors", {.device = Device::Open(options)}, rows);
      for (const Param* param : net->params()) ASSERT_EQ(param->data().dtype(), DType::kBFloat16);
      const std::vector<float> actual = BothPasses(*net);
      const std::vector<float> expected =
          BothPasses(*BuildTrunk("f32.safetensors", {.device = Device::Open(options)}, rows));
      for (size_t i = 0; i < expected.size(); ++i)
        ASSERT_NEAR(actual[i], expected[i], 1e-5) << options.name << rows;
    }
  }
}

TEST_F(Frozen, OneParameterOfALayerCanBe) {
  Edit("layer { name: \"head\"", "layer { name: \"head\" param { frozen: true }");
  Train({"checkpoint_path=f32.safetensors", "train_steps=0"}, {.folder = "start"});
  Train({"checkpoint_path=f32.safetensors", "train_steps=3"});
  const auto before = WeightsOf("start/model.safetensors");
  const auto after = WeightsOf("run/model.safetensors");
  EXPECT_EQ(after.at("head.weight"), before.at("head.weight"));
  EXPECT_NE(after.at("head.bias"), before.at("head.bias"));
  for (const auto& entry : io::ReadTensors("run/checkpoint/step3/updater.safetensors").tensors)
    EXPECT_FALSE(entry.first.starts_with("head.weight") || entry.first.starts_with("trunk"))
        << entry.first;
}

TEST_F(Frozen, CheckpointsShareOneBaseAndResumeWithoutTheFirstWeights) {
  Train(narrow, {.folder = "whole"});
  TrainUntil(3, narrow);
  ASSERT_EQ(BasesOf("run").size(), 1);
  EXPECT_LT(fs::file_size("run/checkpoint/step2/model.safetensors"), 20000);
  EXPECT_EQ(Singa("predict run/checkpoint/step2 test-images").status, 0);
  fs::remove("bf16.safetensors");
  Resume(narrow);
  EXPECT_TRUE(SameResults("run", "whole"));
  EXPECT_EQ(BasesOf("run").size(), 1);

  fs::rename("run/model.safetensors", "alone.safetensors");
  fs::remove_all("run");
  EXPECT_EQ(io::ReadTensors("alone.safetensors").tensors.at("trunk.wide.weight").dtype, "BF16");
  EXPECT_EQ(Singa("predict alone.safetensors test-images").out,
            Singa("predict whole/model.safetensors test-images").out);
}

TEST_F(Frozen, ACheckpointWhoseBaseHasChangedIsRefused) {
  TrainUntil(3, narrow);
  const fs::path base = "run/checkpoint/" + BasesOf("run").at(0);
  const std::string sound = ReadFile(base);
  Damage(base);
  EXPECT_TRUE(Refused(narrow, {"frozen parameters has changed"}, ExistingRun::kResume));
  WriteTrunk(base, true, 2);  // A sound file, of other values.
  EXPECT_TRUE(Refused(narrow, {"frozen parameters has changed"}, ExistingRun::kResume));
  EXPECT_TRUE(Refuses([] { Model::Load("run/checkpoint/step2"); }, {"has changed"}));
  fs::remove(base);
  EXPECT_TRUE(Refused(narrow, {base.filename(), "neither beside it"}, ExistingRun::kResume));
  WriteFile(base, sound);
  EXPECT_TRUE(Resume(narrow).finished);
}

TEST_F(Frozen, TheBaseGoesWhereItsRunGoes) {
  Train(narrow);
  const Strings first = BasesOf("run");
  WriteTrunk("bf16.safetensors", true, 2);
  Train(narrow, {.existing = ExistingRun::kMoveAside});
  EXPECT_EQ(BasesOf("run/earlier-1"), first);
  EXPECT_EQ(Model::Load("run/earlier-1/checkpoint/step2").Test().step, 2);
  WriteTrunk("bf16.safetensors", true, 1);
  Train(narrow, {.existing = ExistingRun::kOverwrite});
  EXPECT_EQ(BasesOf("run"), first);
}

TEST_F(Frozen, WorkersAgree) {
  Strings overrides = narrow;
  overrides.emplace_back("updater.type=kSGD");
  const double one = MetricOf(Train(overrides).test, "loss");
  workers = 3;
  for (const std::string split : {"0", "1"}) {
    overrides.push_back("neuralnet.partition_dim=" + split);
    EXPECT_NEAR(MetricOf(Train(overrides, {.folder = split}).test, "loss"), one, 1e-4);
  }
}

TEST_F(Frozen, MappedValuesOutlastAFileThatIsWrittenOver) {
  const auto net = BuildTrunk("f32.safetensors");
  if (!TensorAccess::IsBorrowed(net->params()[1]->data()))
    GTEST_SKIP() << "this file system gives no leases";
  const std::vector<float> before = BothPasses(*net);
  WriteFile("f32.safetensors", "shorter");
  EXPECT_EQ(BothPasses(*net), before);
}

TEST_F(Frozen, MappedValuesOutlastItInAChildProcessToo) {
  const auto net = BuildTrunk("f32.safetensors");
  const Tensor weight = net->params()[1]->data();
  const std::vector<float> before = weight.ToVector();
  const pid_t child = fork();
  if (child == 0) {
    const bool cut = truncate("f32.safetensors", 0) == 0;
    _exit(cut && weight.ToVector() == before ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(weight.ToVector(), before);
}

}  // namespace
}  // namespace singa::test
