// libsinga inside a program: data from memory, a loop of its own, and a Model among its threads.

#include <malloc.h>

#include <cmath>
#include <latch>
#include <thread>

#include "io/formats/safetensors.h"
#include "singa/singa.h"
#include "support/gpus.h"
#include "support/scripted_layer.h"
#include "support/tiny_job.h"

namespace singa::test {
namespace {

using Floats = std::vector<float>;

std::shared_ptr<MemoryData> InMemory(const std::string& name, uint32_t count) {
  const Images images(name, count);
  return std::make_shared<MemoryData>(Shape{1, 6, 6}, images.ToFloats(),
                                      Floats(images.labels.begin(), images.labels.end()));
}

float LargestGap(const Floats& a, const Floats& b) {
  float gap = a.size() == b.size() && !a.empty() ? 0 : INFINITY;
  for (size_t i = 0; i < std::min(a.size(), b.size()); ++i) {
    if (!(std::fabs(a[i] - b[i]) <= gap)) gap = std::fabs(a[i] - b[i]);
  }
  return gap;
}

size_t CountThreads() { return NamesIn("/proc/self/task").size(); }

using InAProgram = TinyJob;

TEST_F(InAProgram, DataFromMemoryTrainsTheBitsOfTheSameDataInFiles) {
  workers = 2;
  const RunResult from_files = Train();
  const Job job = Read({"layer.data.store_conf.path=absent"})
                      .WithData("data@train", InMemory("train", 50))
                      .WithData("data@val", InMemory("val", 20))
                      .WithData("data@test", InMemory("test", 30));
  const Driver driver(job, {.threads = 1}, {.workers = 2});
  std::atomic<bool> cancel = false;
  EXPECT_FALSE(driver
                   .Train({.folder = "fed",
                           .stop = &cancel,
                           .on_step = [&](const RunProgress& now) { cancel = now.step >= 7; }})
                   .finished);
  const RunResult fed = driver.Train({.folder = "fed", .existing = ExistingRun::kResume});
  EXPECT_EQ(WeightsOf(fed.model), WeightsOf(from_files.model));
  EXPECT_EQ(ReadFile("fed/metrics.jsonl"), ReadFile("run/metrics.jsonl"));
  EXPECT_NEAR(MetricOf(Model::Load("fed").TestOn(InMemory("test", 30)), "loss"),
              MetricOf(fed.test, "loss"), 1e-5);
}

/// Its samples are all `value`, plus `drift` more in each reading.
class ConstantSource final : public DataSource {
 public:
  explicit ConstantSource(float value, float drift = 0) : value_(value), drift_(drift) {}

  Info Open() override { return {.size = 16, .sample = {1, 6, 6}, .label = Shape()}; }
  void ReadSample(int64_t /*index*/, std::span<float> values) const override {
    std::ranges::fill(values, value_ += drift_);
  }
  void ReadLabel(int64_t /*index*/, std::span<float> values) const override { values[0] = 0; }

 private:
  mutable std::atomic<float> value_;
  float drift_;
};

TEST_F(InAProgram, ResumingNoticesOtherSamplesOfASourceUnlessItAugmentsThem) {
  const auto train = [](const char* folder, float value, float drift) {
    const Job job = Read().WithData("data@train", std::make_shared<ConstantSource>(value, drift));
    return Driver(job, {.threads = 1}).Train({.folder = folder, .existing = ExistingRun::kResume});
  };
  train("plain", 1, 0);
  EXPECT_TRUE(train("plain", 1, 0).finished);
  EXPECT_TRUE(Refuses([&] { train("plain", 2, 0); }, {"training data has changed"}));
  train("augmented", 1, 0.25);
  EXPECT_TRUE(train("augmented", 2, 0.25).finished);
}

TEST_F(InAProgram, BadDataFromMemoryIsNamed) {
  const auto train = [](const Floats& samples, const Floats& labels) {
    Driver(Read().WithData("data@train",
                           std::make_shared<MemoryData>(Shape{1, 6, 6}, samples, labels)))
        .Train({.folder = "run", .existing = ExistingRun::kOverwrite});
  };
  Floats samples(3 * 36);
  EXPECT_TRUE(
      Refuses([&] { train(samples, {0, 7, 1}); }, {"fed to \"data\": row 2 has the label 7"}));
  EXPECT_TRUE(Refuses([&] { train(samples, {0, 1}); }, {"2 labels do not divide among 3"}));
  EXPECT_TRUE(Refuses([&] { train({1, 2}, {}); }, {"2 values", "[1, 6, 6]"}));
  samples[80] = NAN;
  EXPECT_TRUE(Refuses([&] { train(samples, {0, 1, 2}); }, {"row 3 has the value nan"}));
  EXPECT_FALSE(fs::exists("run/resolved.conf")) << "it is refused before a run starts";
  EXPECT_TRUE(Refuses(
      [] {
        std::ignore = Job::FromString("neuralnet { layer { name: 'x' type: kUserInput } }")
                          .WithData("x@test", InMemory("x", 3));
      },
      {"\"x@test\" is also the training input"}));
  EXPECT_TRUE(Refuses([] { std::ignore = Read().WithData("data", InMemory("x", 3)); },
                      {"3 inputs", "data@train"}));
  EXPECT_TRUE(Refuses([] { std::ignore = Read().WithData("date", InMemory("x", 3)); },
                      {"did you mean \"data\""}));
  EXPECT_TRUE(Refused({"layer.data.type=kUserInput"}, {"job.conf:10:", "it has no data"}));
}

TEST_F(InAProgram, ALoopOfItsOwnTrainsAsTheDriverDoes) {
  const Strings layers = {"type: kInnerProduct innerproduct_conf { num_output: 3 }",
                          "type: kDropout", "type: kSoftmaxLoss"};
  const std::string updater = "type: kAdam learning_rate { type: kCosine }";
  std::string job = "train_steps: 3 updater {" + updater +
                    "} neuralnet { layer { name: 'x' type: kUserInput store_conf { batchsize: 4 "
                    "shuffle: false } }";
  NetBuilder builder;
  builder.Input("x", {4, 1, 6, 6}, Shape{4});
  for (const std::string& layer : layers) {
    builder.Add(layer);
    job += "layer {" + layer + "}";
  }
  const RunResult run =
      Driver(Job::FromString(job + "}").WithData("x", InMemory("x", 12)), {.threads = 1})
          .Train({.folder = "run"});

  const auto net = builder.Build({.device = Device::Open({.threads = 1})});
  const auto update = MakeUpdater(updater, *net, {.end = 3});
  const Floats samples = Images("x", 12).ToFloats();
  const Floats labels = {0, 1, 2, 0, 1, 2, 0, 1, 2, 0, 1, 2};
  for (int step = 0; step < 3; ++step) {
    net->Feed(step, std::span(samples).subspan(step * 144, 144),
              std::span(labels).subspan(step * 4, 4));
    net->Forward(true);
    net->Backward();
    update->Update(step);
  }
  builder.Save(*net, "own.safetensors");
  EXPECT_EQ(WeightsOf("own.safetensors"), WeightsOf(run.model));
  EXPECT_EQ(Model::Load("own.safetensors").Predict(samples), Model::Load("run").Predict(samples));

  EXPECT_TRUE(Refuses([&] { net->Feed(0, samples, labels); }, {"takes 144 values"}));
  EXPECT_TRUE(
      Refuses([&] { net->Feed(0, Floats(144), Floats{0, 1, 5, 0}); }, {"row 3 has the label 5"}));
  EXPECT_TRUE(Refuses([&] { net->LoadBatch({}); }, {"NeuralNet::Feed"}));
  EXPECT_TRUE(
      Refuses([&] { builder.Add("type: kRelu"); }, {"`type: kRelu`", "did you mean \"kReLU\""}));
  EXPECT_TRUE(Refuses([&] { MakeUpdater(updater, *net); }, {"kCosine needs"}));
  const std::string stepped = "learning_rate { type: kStep step_conf { change_freq: 5 } }";
  EXPECT_TRUE(Refuses([&] { MakeUpdater(stepped, *net); }, {"kStep needs a gamma"}));
}

TEST_F(InAProgram, AModelLoadsFromBytesAndTakesTensorsAndBytes) {
  const std::string bytes = ReadFile(Train().model);
  const Model model = Model::FromBytes(std::as_bytes(std::span(bytes)));
  const Images images("test", 5);
  const Floats expected = Model::Load("run").Predict(images.ToFloats());
  EXPECT_EQ(model.PredictBytes(std::vector<uint8_t>(images.pixels.begin(), images.pixels.end())),
            expected);
  const Tensor batch = Tensor::FromValues({5, 1, 6, 6}, images.ToFloats(), Device::Open());
  EXPECT_EQ(model.PredictTensor(batch).shape(), (Shape{5, 3}));
  EXPECT_EQ(model.PredictTensor(batch).ToVector(), expected);
  EXPECT_EQ(model.Predict({}), Floats());
  EXPECT_TRUE(Refuses([&] { model.PredictTensor(batch.Reshape({5, 6, 6, 1})); },
                      {"[5, 6, 6, 1]", "[1, 6, 6]"}));
  EXPECT_TRUE(Refuses([&] { Model::FromBytes(std::as_bytes(std::span(bytes).first(99))); },
                      {"the model in memory"}));
}

TEST_F(InAProgram, FoldedBatchNormsGiveTheSameResultsInLessMemory) {
  Edit(R"(layer { name: "head")", R"(
      layer { repeat: 2 layer { type: kInnerProduct innerproduct_conf { num_output: 5 transpose: true bias_term: false } }
                        layer { type: kBatchNorm param { name: "gain" } } }
      layer { name: "fork" type: kInnerProduct innerproduct_conf { num_output: 5 } }
      layer { name: "norm" type: kBatchNorm } layer { type: kAdd srclayers: ["fork", "norm"] }
      layer { type: kInnerProduct innerproduct_conf { num_output: 5 } param { share_from: "fork.weight" } }
      layer { type: kBatchNorm }
      layer { name: "head")");
  const RunResult run = Train();
  const Floats samples = Images("test", 30).ToFloats();
  const auto predict = [&](const Strings& overrides) {
    const auto pool = std::make_shared<CachingMemPool>();
    const Model model = Model::Load("run", {{.pool = pool}, overrides});
    EXPECT_NEAR(MetricOf(model.Test(), "loss"), MetricOf(run.test, "loss"), 1e-5);
    const size_t held = pool->stats().in_use;
    return std::pair(model.Predict(samples), held);
  };
  const auto [folded, folded_bytes] = predict({});
  const auto [plain, plain_bytes] = predict({"optimize.fuse=false"});
  EXPECT_LT(LargestGap(folded, plain), 1e-5);
  // Three batch norms lose their four parameters, and two products gain a bias.
  EXPECT_EQ(plain_bytes - folded_bytes, (3 * 4 - 2) * DeviceMemPool::kAlignment);
}

TEST_F(InAProgram, LoadOnOneThreadAndPredictFromEight) {
  Train();
  const Floats samples = Images("many", 70).ToFloats();
  for (const std::string name : {"cpu", "simulated:0"}) {
    if (WhyUnavailable(name)) continue;
    const Model model = Model::Load(
        "run", {.device = {.name = name, .threads = 4, .precision = Precision::kFloat32}});
    const auto predict = [&](int rows) {
      return model.Predict(std::span(samples).first(rows * 36));
    };
    std::map<int, Floats> serial;
    for (const int rows : {1, 2, 7, 8, 9, 23, 70}) serial[rows] = predict(rows);
    EXPECT_LT(LargestGap(serial.at(23), {serial.at(70).begin(), serial.at(70).begin() + 23 * 3}),
              1e-6);
    std::vector<std::jthread> callers(8);
    for (std::jthread& caller : callers) {
      caller = std::jthread([&] {
        for (const auto& [rows, expected] : serial) EXPECT_EQ(predict(rows), expected) << rows;
        EXPECT_EQ(model.Test().samples, 30);
      });
    }
  }
}

TEST_F(InAProgram, CallsOverlapUpToTheThreadLimitOnOneCopyOfTheWeights) {
  struct Counts {
    std::atomic<int> inside = 0, most = 0, wanted = 0;
  };
  const auto counts = std::make_shared<Counts>();
  // It lingers until as many are inside as are wanted, and then for any that should not come.
  const std::string gate = ScriptedLayer::Describe({[counts](ScriptedLayer& self) {
    const int now = ++counts->inside;
    for (int most = counts->most; most < now && !counts->most.compare_exchange_weak(most, now);) {
    }
    for (int turn = 0; turn < 10000 && counts->most < counts->wanted; ++turn)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    if (counts->wanted > 0) std::this_thread::sleep_for(std::chrono::milliseconds(5));
    Store(self.input(), {self.output()});
    --counts->inside;
  }});
  Edit(
      "layer { type: kReLU }",
      "layer { type: kInnerProduct innerproduct_conf { num_output: 16000 } } layer {" + gate + "}");
  const size_t file_bytes = fs::file_size(Train({"train_steps=1"}).model);
  const auto pool = std::make_shared<CachingMemPool>();
  const Model model = Model::Load("run", {.device = {.threads = 3, .pool = pool}, .batch_size = 1});
  counts->wanted = 3;
  std::vector<std::jthread> callers(8);
  for (std::jthread& caller : callers) caller = std::jthread([&] { model.Predict(Floats(36)); });
  callers.clear();
  EXPECT_EQ(counts->most, 3);
  EXPECT_LT(pool->stats().peak, 1.2 * file_bytes);

  counts->most = 0;
  model.Predict(Floats(9 * 36));
  EXPECT_EQ(counts->most, 3) << "one large call uses the idle lanes";
}

TEST_F(InAProgram, LoadRunAndDestroyTwoHundredTimes) {
  Train();
  const Floats samples = Images("many", 19).ToFloats();
  const auto cycle = [&](int times) {
    for (int i = 0; i < times; ++i) {
      Model::Load("run", {.device = {.threads = 2}, .threads_per_batch = 1 + i % 2})
          .Predict(samples);
      if (i % 20 == 0)
        Train({"train_steps=2"}, {.folder = "again", .existing = ExistingRun::kOverwrite});
    }
    return std::tuple(mallinfo2().uordblks + mallinfo2().hblkhd, CountThreads(),
                      NamesIn("/proc/self/fd").size());
  };
  const auto [bytes, threads_before, files] = cycle(40);
  const auto [bytes_after, threads_after, files_after] = cycle(200);
  EXPECT_LT(bytes_after, bytes + 200 * 500);
  EXPECT_LE(threads_after, threads_before + 1);  // One that has been joined may still be listed.
  EXPECT_EQ(files_after, files);
}

}  // namespace
}  // namespace singa::test
