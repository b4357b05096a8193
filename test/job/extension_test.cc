// Registered classes of every kind in a job, and their options.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>

#include "cluster/cluster_job.h"
#include "io/formats/safetensors.h"
#include "singa/singa.h"

namespace singa::test {
namespace {

/// Says its options when it is set up.
class Chatty final : public Layer {
 public:
  static inline std::string said;

  std::vector<Option> options() override {
    return {{"flag", &flag_},
            {.name = "count", .value = &count_, .min = 1},
            {.name = "ratio", .value = &ratio_, .max = 0.1},
            {.name = "mode", .value = &mode_, .choices = {"fast", "exact"}},
            {"inner.sizes", &sizes_},
            {"text", &text_},
            {"file", &file_}};
  }
  void Setup(const LayerProto& proto, Sources sources) override {
    said = fmt::format("{} {} {} {} [{}] {} {}", flag_, count_, ratio_, mode_,
                       fmt::join(sizes_, " "), text_, fs::exists(file_));
    Layer::Setup(proto, sources);
  }
  void ComputeFeature(bool /*training*/, Sources /*sources*/) override {
    Store(input(), {output()});
  }

 private:
  bool flag_ = false;
  int count_ = 3;
  float ratio_ = 0;
  std::string mode_ = "fast", text_ = "-";
  std::vector<int64_t> sizes_ = {9};
  fs::path file_;
};
SINGA_REGISTER(Chatty);

class UserOptions : public TinyJob {
 protected:
  UserOptions() {
    Edit("layer { type: kReLU }", "layer { name: 'mine' user_type: 'Chatty'\nBLOCK }");
  }

  static std::string Said(const std::string& block, const Strings& overrides = {}) {
    const Job job =
        Job::FromString(Replaced(ReadFile("job.conf"), "BLOCK", block), overrides, "job.conf");
    CheckJob(job);
    const std::string first = Chatty::said;
    CheckJob(Job::FromString(job.ToString()));
    EXPECT_EQ(Chatty::said, first) << "after printing and reading again";
    return first;
  }
};

TEST_F(UserOptions, HaveDefaultsAndEverySpellingOfTheTextFormat) {
  EXPECT_EQ(Said(""), "false 3 0 fast [9] - false");
  EXPECT_EQ(Said("user_conf {\tflag: true, count: 4; ratio: 1e-1f mode: exact # }\n inner < sizes: "
                 "1 sizes: [-2, 3] > text: 'a\"}' \"\\\\ \\303\\251\" }"),
            "true 4 0.1 exact [1 -2 3] a\"}\\ é false");
  EXPECT_EQ(Said("user_conf: { inner.sizes: [] }, frozen: false"), "false 3 0 fast [] - false");
}

TEST_F(UserOptions, TheExtensionBlocksOfSinga03AreOptionsToo) {
  EXPECT_EQ(Said("[my.chatty_conf] { count: 5 } [flag]: true [more]: { mode: \"exact\" }"),
            "true 5 0 exact [9] - false");
  Edit("seed: 7", "[job_conf] { a: 1 }");
  EXPECT_TRUE(Refuses([] { Said(""); }, {"job.conf:2:", "defines the extension [job_conf]"}));
}

TEST_F(UserOptions, AreOverriddenAndPathsAreFoundBesideTheJob) {
  const std::string set = "layer.mine.user_conf.";
  EXPECT_EQ(Said("user_conf { count: 4 flag: true }",
                 {set + "count=7", set + "flag=", set + "inner.sizes=1,2", set + "text=/a b"}),
            "false 7 0 fast [1 2] /a b false");
  WriteFile("far/words.txt", "");
  WriteFile("far/job.conf",
            Replaced(ReadFile("job.conf"), "BLOCK", "user_conf { file: 'words.txt' }"));
  CheckJob(Job::FromFile("far/job.conf"));
  EXPECT_TRUE(Chatty::said.ends_with("true"));
  EXPECT_TRUE(
      Refuses([&] { Said("", {set + "cont=1"}); }, {"--set " + set + "cont=1: ", "\"count\""}));
}

TEST_F(UserOptions, AMistakeIsAnErrorWithItsLine) {
  for (const auto& [block, message] : std::vector<std::pair<std::string, std::string>>{
           {"user_conf { flag: true\n  cuont: 1 }",
            "20:3: layer \"mine\": Chatty has no option \"cuont\"; did you mean \"count\"?"},
           {"[chatty_conf] {\n cuont: 1 }", "20:2: "},
           {"user_conf { count: 1.5 }",
            "19:13: layer \"mine\": count takes a whole number, not 1.5"},
           {"user_conf { count: 0 }", "must be at least 1"},
           {"user_conf { count: 99999999999 }", "out of range"},
           {"user_conf { count: 1 count: 2 }", "takes one value"},
           {"user_conf { ratio: 0.11 }", "must be at most 0.1"},
           {"user_conf { ratio: nan }", "takes a number"},
           {"user_conf { ratio: '0' }", "takes a number"},
           {"user_conf { flag: yes }", "true or false"},
           {"user_conf { mode: 'exakt' }", "did you mean \"exact\""},
           {"user_conf { count 1 }", "19:19: a colon is missing"},
           {"user_conf { count: }", "19:20: a value is missing"},
           {"user_conf { text: 'open }", "job.conf:19:"},
           {"user_conf { count: 1 } [other] { count: 2 }", "in two blocks"}}) {
    EXPECT_TRUE(Refuses([text = block] { Said(text); }, {message})) << block;
  }
  Edit("user_type: 'Chatty'", "user_type: 'Chaty'");
  EXPECT_TRUE(Refuses([] { Said(""); }, {"job.conf:18:", "did you mean \"Chatty\""}));
}

TEST_F(UserOptions, SettingABuiltInTypeReplacesTheUsersWithItsOptions) {
  Edit("BLOCK", "user_conf { count: 4 }");
  const Job job = Read({"layer.mine.type=kTanh"});
  EXPECT_EQ(job.notices(), Strings());
  EXPECT_FALSE(Says(job.ToString(), {"Chatty"}));
}

TEST(Registry, ANameIsTakenOnce) {
  EXPECT_TRUE(Refuses([] { Register<Chatty>("Chatty"); }, {"\"Chatty\" is already registered"}));
  EXPECT_TRUE(Refuses([] { Register<Chatty>("kReLU"); }, {"singa's own"}));
  EXPECT_TRUE(Refuses([] { LoadPlugin("libany.so"); }, {"statically"}));
}

/// kSGD with momentum.
template <bool Elementwise>
class Heavy final : public UpdateRule {
 public:
  std::vector<Option> options() override {
    return {{.name = "mass", .value = &mass_, .required = true}};
  }
  std::vector<std::string> state_names() const override { return {"velocity"}; }
  bool elementwise() const override { return Elementwise; }
  void Update(const Step& step) override {
    Store(mass_ * step.state[0] - step.rate * step.grad, {step.state[0]});
    Store(step.state[0], {step.value, Write::kAdd});
  }

 private:
  float mass_ = 0;
};
SINGA_REGISTER_AS(Heavy<true>, "Heavy");
SINGA_REGISTER_AS(Heavy<false>, "WholeHeavy");

/// The tiny job's kStep.
class Halving final : public Schedule {
 public:
  double Rate(double base_lr, int64_t step, const StepRange& /*steps*/) const override {
    return std::ldexp(base_lr, -static_cast<int>(step / 8));
  }
};
SINGA_REGISTER(Halving);

/// The default for a weight.
class ByFanIn final : public Initializer {
 public:
  void Fill(const ParamSpec& spec, const RandomNumbers& random,
            std::span<float> values) const override {
    for (size_t i = 0; i < values.size(); ++i)
      values[i] = static_cast<float>((2 * random.Uniform(i) - 1) / std::sqrt(spec.fan_in));
  }
};
SINGA_REGISTER(ByFanIn);

class CountingWorker final : public BPWorker {
 public:
  static inline std::atomic<int> steps_made = 0;

  using BPWorker::BPWorker;
  void TrainOneBatch(int64_t step, Performance& performance) override {
    ++steps_made;
    BPWorker::TrainOneBatch(step, performance);
  }
};
SINGA_REGISTER(CountingWorker);

/// The tiny job's training data.
class Drawn final : public DataSource {
 public:
  std::vector<Option> options() override { return {{"name", &name_}}; }
  Info Open() override {
    pixels_ = Images(name_, 50).ToFloats();
    return {50, {1, 6, 6}, Shape()};
  }
  void ReadSample(int64_t index, std::span<float> values) const override {
    std::copy_n(&pixels_[index * 36], 36, values.begin());
  }
  void ReadLabel(int64_t index, std::span<float> values) const override {
    values[0] = static_cast<float>(index % 3);
  }

 private:
  std::string name_;
  std::vector<float> pixels_;
};
SINGA_REGISTER(Drawn);

class CountingPool final : public DeviceMemPool {
 public:
  static inline std::atomic<int> made = 0, held = 0;

  explicit CountingPool(std::shared_ptr<DeviceMemPool> memory) : memory_(std::move(memory)) {}
  void Malloc(void** ptr, size_t size) override {
    memory_->Malloc(ptr, size);
    ++made, ++held;
  }
  void Free(void* ptr) override {
    memory_->Free(ptr);
    --held;
  }

 private:
  std::shared_ptr<DeviceMemPool> memory_;
};
SINGA_REGISTER(CountingPool);

/// kInnerProduct with three outputs.
class Dense final : public Layer {
 public:
  void Setup(const LayerProto& /*proto*/, Sources /*sources*/) override {
    const int64_t inputs = input_shape().Sample().elements();
    weight_ = DeclareParam({.role = "weight", .shape = {3, inputs}, .fan_in = inputs});
    bias_ = DeclareParam({.role = "bias", .shape = {3}});
    DeclareOutput({input_shape()[0], 3});
  }
  void ComputeFeature(bool /*training*/, Sources /*sources*/) override {
    Store(MatMul(Reshape(input(), {input_shape()[0], -1}), Transpose(weight_->data())) +
              bias_->data(),
          {output()});
  }

 private:
  Param *weight_ = nullptr, *bias_ = nullptr;
};
SINGA_REGISTER(Dense);

class LogLoss final : public ClassifierLoss {
 public:
  void ComputeFeature(bool /*training*/, Sources /*sources*/) override {
    SetLoss(-Gather(LogSoftmax(input()), 1, Reshape(input(1), {-1, 1})));
  }
};
SINGA_REGISTER(LogLoss);

/// The cluster tests' job, with a user's twin of a built-in in every place.
class EveryKind : public ClusterJob {
 protected:
  static Strings Twins(const Strings& more = {}) {
    Strings all = {"updater.user_type=Heavy",
                   "updater.user_conf.mass=0.9",
                   "updater.momentum=",
                   "updater.learning_rate={ user_type: 'Halving' base_lr: 0.02 }",
                   "layer.conv.param.0.init.user_type=ByFanIn",
                   "train_one_batch.user_alg=CountingWorker",
                   "layer.data@train.user_type=Drawn",
                   "layer.data@train.user_conf.name=train",
                   "layer.data@train.store_conf.path=",
                   "memory_pool.user_type=CountingPool",
                   "layer.head.user_type=Dense",
                   "layer.head.innerproduct_conf=",
                   "layer.loss.user_type=LogLoss"};
    all.insert(all.end(), more.begin(), more.end());
    return all;
  }
};

TEST_F(EveryKind, TrainsTheModelOfTheBuiltInsOnAnyWorkersAndResumesToTheBit) {
  for (const auto& [count, exchange] :
       {std::pair(1, "kAllReduce"), {3, "kAllReduce"}, {2, "kServers"}}) {
    SCOPED_TRACE(fmt::format("{} by {}", count, exchange));
    workers = count;
    const Strings job =
        Twins({count > 1 ? fmt::format("cluster.exchange={}", exchange) : "seed=7"});
    CountingWorker::steps_made = CountingPool::made = 0;
    Train(job, {.folder = "whole", .existing = ExistingRun::kOverwrite});
    EXPECT_EQ(notices, "");
    EXPECT_EQ(CountingWorker::steps_made, 10 * count);
    EXPECT_GT(CountingPool::made, 0);
    EXPECT_EQ(CountingPool::held, 0);
    EXPECT_LE(Drift("whole"), 1e-3);
    TrainUntil(4, job, ExistingRun::kOverwrite);
    Resume(job);
    EXPECT_TRUE(SameResults("run", "whole"));
  }
  const Model model = Model::Load("run");
  EXPECT_TRUE(model.classifies());
  EXPECT_NEAR(model.Predict(Images("x", 1).ToFloats())[0],
              Model::Load("one").Predict(Images("x", 1).ToFloats())[0], 1e-4);
}

TEST_F(EveryKind, AndOnAGpu) {
  SINGA_NEED_DEVICE(device = "simulated:0");
  Train(Twins({"precision=kFloat32"}));
  EXPECT_LE(Drift("run"), 1e-3);
  Train({"updater.user_type=Heavy", "updater.user_conf.mass=0.9", "precision=kFloat32"},
        {.folder = "updater"});
  EXPECT_TRUE(Says(notices, {"own updater has to be called in every step"}));
  EXPECT_LE(Drift("updater"), 1e-3);
  EXPECT_GT(MetricOf(Train(Twins({"precision=kBF16"}), {.folder = "bf16"}).test, "accuracy"), 0.5);
}

TEST_F(EveryKind, MisuseIsRefusedBeforeTraining) {
  EXPECT_TRUE(Refused(Twins({"updater.user_type=WholeHeavy", "cluster.exchange=kServers"}),
                      {"elementwise()"}));
  EXPECT_TRUE(Refused({"updater.user_type=Heavy"}, {"Heavy needs user_conf { mass: ... }"}));
  EXPECT_TRUE(Refused({"updater.user_type=Halving"}, {"type of schedule, not of updater"}));
  EXPECT_TRUE(Refused({"updater.type=kUserUpdater"}, {"user_type is missing"}));
  EXPECT_TRUE(Refused({"memory_pool.user_type=Pool"},
                      {"--set memory_pool.user_type=Pool: ", "no memory pool type"}));
  EXPECT_TRUE(Refused({"train_one_batch.user_alg=Lazy"},
                      {"--set train_one_batch.user_alg=Lazy: ", "no worker type"}));
  EXPECT_TRUE(Refused({"layer.conv.param.1.init.user_type=ByFanIn"}, {"\"conv\"", "not finite"}));
  EXPECT_FALSE(fs::exists("run/resolved.conf"));
}

TEST_F(EveryKind, AllTheirGradientsPassTheCheck) {
  for (const Strings& job : {Strings(), Twins()}) {
    const GradientReport report = CheckGradients(Read(job));
    EXPECT_EQ(report.ToString(), "11 of 11 gradients are right");
  }
}

}  // namespace
}  // namespace singa::test
