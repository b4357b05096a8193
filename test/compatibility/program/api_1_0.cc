// A program that was written against singa 1.0. It must compile, and pass, with every later
// version, so a change to the API is never a reason to change this file.

#include <gtest/gtest.h>
#include <singa/singa.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <numeric>
#include <thread>
#include <tuple>

namespace {

namespace fs = std::filesystem;
using Floats = std::vector<float>;
using singa::Shape, singa::Tensor;
using std::chrono::milliseconds;

const singa::DeviceOptions one_cpu = {.name = "cpu", .threads = 1};

// Types of a user's

std::atomic<int> steps_trained = 0;
std::atomic<int> blocks_taken = 0;

class Scale final : public singa::Layer {
 public:
  static constexpr singa::LayerTraits kTraits = {.replayable = true};

  std::vector<singa::Option> options() override {
    return {{.name = "first", .value = &first_, .help = "The first factor", .min = 0, .max = 9}};
  }
  void Setup(const singa::LayerProto& /*proto*/, Sources /*srclayers*/) override {
    factor_ = DeclareParam({.role = "factor", .shape = {1}, .constant = first_});
    size_ = DeclareMetric("size");
    DeclareOutput(input_shape());
  }
  void ComputeFeature(bool /*training*/, Sources /*srclayers*/) override {
    SetMean(size_, Abs(input()));
    Store(input() * factor_->data(), {output()});
  }
  int partition_dimension() const override { return 0; }
  singa::ConnectionType connection_type(size_t /*input*/) const override {
    return singa::ConnectionType::kOneToOne;
  }

 private:
  float first_ = 1;
  singa::Param* factor_ = nullptr;
  size_t size_ = 0;
};
SINGA_REGISTER(Scale);

class Twice final : public singa::Layer {
 public:
  singa::MemoryUse Prepare() override { return {.backward_inputs = 0, .backward_outputs = false}; }
  void ComputeFeature(bool /*training*/, Sources srclayers) override {
    const Tensor& x = srclayers[0]->data(this);
    std::transform(x.data(), x.data() + x.size(), mutable_data().data(),
                   [](float value) { return 2 * value; });
  }
  void ComputeGradient(Sources srclayers) override {
    Store(2 * grad(), {srclayers[0]->mutable_grad(this), singa::Write::kAdd});
  }
};
SINGA_REGISTER(Twice);

class CrossEntropy final : public singa::ClassifierLoss {
 public:
  void ComputeFeature(bool /*training*/, Sources /*srclayers*/) override {
    SetLoss(-Gather(LogSoftmax(input(0)), 1, Reshape(input(1), {-1, 1})));
  }
};
SINGA_REGISTER(CrossEntropy);

class SquaredError final : public singa::LossLayer {
 public:
  void ComputeFeature(bool /*training*/, Sources /*srclayers*/) override {
    SetLoss(Pow(input(0) - input(1), 2));
  }
};
SINGA_REGISTER_AS(SquaredError, "Squared");

class Momentum final : public singa::UpdateRule {
 public:
  std::vector<std::string> state_names() const override { return {"speed"}; }
  bool elementwise() const override { return true; }
  void Update(const Step& step) override {
    Store(0.5 * step.state[0] + step.grad, {step.state[0]});
    Store(step.value - step.rate * step.state[0], {step.value});
  }
};
SINGA_REGISTER(Momentum);

class Halved final : public singa::Schedule {
 public:
  double Rate(double base_lr, int64_t step, const singa::StepRange& steps) const override {
    return 2 * step < steps.end ? base_lr : base_lr / 2;
  }
};
SINGA_REGISTER(Halved);

class Small final : public singa::Initializer {
 public:
  void Fill(const singa::ParamSpec& spec, const singa::RandomNumbers& random,
            std::span<float> values) const override {
    for (size_t i = 0; i < values.size(); ++i)
      values[i] = static_cast<float>(random.Normal(i) / static_cast<double>(4 * spec.fan_in));
  }
};
SINGA_REGISTER(Small);

/// Points whose class is the sign of their first coordinate.
class Points final : public singa::DataSource {
 public:
  Info Open() override { return {.size = 32, .sample = {2}, .label = Shape()}; }
  void ReadSample(int64_t index, std::span<float> values) const override {
    values[0] = index % 2 == 0 ? -1 : 1;
    values[1] = std::sin(static_cast<float>(index));
  }
  void ReadLabel(int64_t index, std::span<float> values) const override {
    values[0] = static_cast<float>(index % 2);
  }
};
SINGA_REGISTER(Points);

class CountingWorker final : public singa::BPWorker {
 public:
  using BPWorker::BPWorker;
  void TrainOneBatch(int64_t step, singa::Performance& performance) override {
    if (group_id() == 0 && worker_id() == 0 && !StopNow(step)) ++steps_trained;
    if (step == 0) {
      EXPECT_EQ(train_net().layer("data").shape()[0], 4);
      EXPECT_EQ(train_net().ForPhase(singa::NetPhase::kTest)->layer("data").shape()[0], 8);
    }
    TrainStep(step, performance, [&](bool last) {
      Forward(step, train_net(), true);
      Backward(step, train_net(), last);
    });
  }
};
SINGA_REGISTER(CountingWorker);

class CountingPool final : public singa::DeviceMemPool {
 public:
  void Malloc(void** ptr, size_t size) override {
    ++blocks_taken;
    plain_->Malloc(ptr, size);
  }
  void Free(void* ptr) override { plain_->Free(ptr); }

 private:
  std::shared_ptr<singa::DeviceMemPool> plain_ = singa::PlainMemoryOf("cpu");
};

constexpr const char* kPlainJob = R"(
  name: "points" train_steps: 40 disp_freq: 10
  updater { type: kSGD learning_rate { base_lr: 0.3 } }
  neuralnet {
    layer { name: "data" user_type: "Points" include: kTrain store_conf { batchsize: 8 } }
    layer { name: "data" user_type: "Points" include: kTest store_conf { batchsize: 8 } }
    layer { name: "scores" type: kInnerProduct innerproduct_conf { num_output: 2 } }
    layer { type: kSoftmaxLoss }
  })";

constexpr const char* kOwnJob = R"(
  train_steps: 40
  train_one_batch { user_alg: "CountingWorker" }
  updater { user_type: "Momentum" learning_rate { user_type: "Halved" base_lr: 0.1 } }
  neuralnet {
    layer { name: "data" type: kUserInput include: kTrain store_conf { batchsize: 8 } }
    layer { name: "data" user_type: "Points" include: kTest store_conf { batchsize: 8 } }
    layer { type: kInnerProduct innerproduct_conf { num_output: 2 }
            param { init { user_type: "Small" } } }
    layer { user_type: "Scale" user_conf { first: 2 } }
    layer { user_type: "Twice" }
    layer { user_type: "CrossEntropy" }
  })";

// These name the rest of the API. They only have to compile and link, and other tests run it.

class AnyLayer final : public singa::Layer {
 public:
  void Setup(const singa::LayerProto& /*proto*/, Sources srclayers) override {
    DeclareOutput(input_shape(DeclareSubLayer("type: kTanh", {0})));
    AddSrcLayer(srclayers[0], 0);
    AddDstLayer(dstlayers()[0]);
  }
  void SetupAfterPartition(const singa::LayerProto& /*proto*/, Sources srclayers) override {
    Setup(ToProto(), srclayers);
    const singa::Interval own = own_features(partition_units());
    if (partition_type() == singa::PartitionType::kFeatures)
      DeclareOutput({own.size(), partitionid(), locationid()});
  }
  singa::MemoryUse Prepare() override {
    return {.obeys_sinks = needs_backward() && needs_input_grad() && !adds_input_grad(),
            .scratch_bytes = singa::SizeOf(dtype())};
  }
  void ComputeFeature(bool /*training*/, Sources /*srclayers*/) override {
    Store(workspace().scratch.Carve(0, shape()).Broadcast(shape()), {tally(num_outputs())});
  }
  void ComputeGradient(Sources /*srclayers*/) override {
    Store(loss_scale() * loss_weight() * output_grad(), input_grad());
    Store(singa::Full({}, 0, device()), param_grad(GetParams()[0]));
  }
  std::optional<singa::Layout> layout() const override { return singa::Layout::kChannelsLast; }
  std::optional<singa::DType> mixed_dtype() const override { return singa::DType::kBFloat16; }
  bool PassesGradient(size_t /*input*/) const override { return fused().empty(); }
  bool parts_add_up() const override { return name().empty(); }
  double flops() const override { return 1; }
};
SINGA_REGISTER(AnyLayer);

class AnyWorker final : public singa::Worker {
 public:
  using Worker::Worker;
  void TrainOneBatch(int64_t step, singa::Performance& performance) override {
    singa::Param& param = train_net().params()[0]->owner();
    Put(param, step);
    Get(param, param.version());
    Update(param, steps().end);
    Collect(param, samples_per_step());
    param.set_version(param.trainable() && param.lr_scale() > param.wd_scale() ? 1 : 0);
    const singa::Blob blob{.worker = 1, .label = {.step = step}, .tensor = param.grad()};
    SendBlob(blob);
    ReceiveBlobs({&blob, 1});
    if (DisplayNow(step) || DisplayDebugInfo(step) || CheckpointNow(step)) performance.Reset();
    if (ValidateNow(step) || TestNow(step)) Test(step, singa::NetPhase::kValidation);
    TrainStep(
        step, performance, [](singa::NeuralNet& net) { net.Forward(true); },
        [](singa::NeuralNet& net, bool /*last*/) { net.Backward(); });
  }
  void TestOneBatch(int64_t step, singa::NeuralNet& net, singa::Performance& performance) override {
    net.LoadBatch({.step = step, .first_sample = net.num_samples(), .micro_batch = 0});
    performance.Update(net);
    if (updater().state().empty() || updater().learning_rate(step) == 0)
      throw singa::FieldError("updater", performance.ToString());
  }
};
SINGA_REGISTER(AnyWorker);

[[gnu::used]] void DriveByHand(const singa::Job& job, const singa::NetProto& proto) {
  const auto net = std::make_shared<singa::NeuralNet>(
      proto, singa::NetOptions{.fuse = false, .reuse_memory = false});
  singa::CDWorker worker(0, 0);
  worker.Setup(job.proto(), net);
  worker.set_test_net(net->WithBatchSize(net->batch_size()));
  worker.set_validation_net(net->ForPhase(singa::NetPhase::kValidation));
  singa::Performance performance(*net);
  worker.RunOneBatch(0, performance);
  worker.Run();
  singa::Server server(0, 0);
  if (server.group_id() == server.server_id()) server.Run();
  singa::Msg msg;
  msg.SetAddr(msg.CopyAddr());
  singa::PlainMemPool pool;
  msg.set_step(static_cast<int64_t>(pool.GetMemUsage().first + net->arena_bytes()));
  const singa::Router router({.keys = singa::KeyPair::Generate()}, {"a dealer's key"});
}

[[gnu::used]] void UseFiles(const fs::path& path, std::span<const std::byte> bytes) {
  if (singa::RunIfSupervised().has_value() || singa::SurveyGpus().gpus.empty()) return;
  singa::LoadPlugin(path);
  singa::Register<Twice>("Again");
  singa::Driver(singa::Job::FromFile(path), {}, {.program = path, .join_launcher = true}).Test();
  const singa::Model model = singa::Model::FromBytes(
      bytes, {.overrides = {"precision=kBF16"}, .threads_per_batch = 2, .batch_size = 1});
  model.PredictImage(bytes);
  model.PredictRows(std::vector<singa::TableRow>{{{"column", "cell"}}});
  model.PredictFiles({&path, 1}, [](const singa::Prediction& result) {
    EXPECT_EQ(result.row, std::ssize(result.values));
  });
  model.Test(path, path);
  model.Generate(
      {.temperature = 0, .top_k = 1, .seed = 1, .on_token = [](std::string_view /*token*/) {}});
}

class Api : public testing::Test {
 protected:
  Api() { fs::create_directory(folder); }
  ~Api() override { fs::remove_all(folder); }

  singa::RunResult TrainPlain() const {
    return singa::Driver(singa::Job::FromString(kPlainJob), one_cpu)
        .Train({.folder = folder / "run"});
  }

  const fs::path folder = fs::temp_directory_path() / ("singa-api-" + std::to_string(getpid()));
};

TEST_F(Api, TensorsAndOperations) {
  const auto pool =
      std::make_shared<singa::CachingMemPool>(1 << 20, std::make_shared<CountingPool>());
  const auto device = singa::Device::Open({.name = "cpu", .threads = 1, .pool = pool});
  EXPECT_EQ(device->name(), "cpu");
  EXPECT_EQ(device->precision(), singa::Precision::kFloat32);
  const Tensor x = Tensor::FromValues({2, 3}, Floats{1, 2, 3, 4, 5, 6}, device);
  EXPECT_EQ(x.dtype(), singa::DType::kFloat32);
  EXPECT_EQ(x.shape().ToString(), "[2, 3]");
  EXPECT_EQ(x.Transpose().Select(0, 1).ToVector(), (Floats{2, 5}));
  EXPECT_EQ(x.Reshape({3, 2}).Slice(0, 2, 3).ToVector(), (Floats{5, 6}));
  EXPECT_EQ(MatMul(x, Transpose(x)).ToVector(), (Floats{14, 32, 32, 77}));
  EXPECT_EQ(Sum(Where(Greater(x, 2), x / 2, -1), 1).ToVector(), (Floats{-0.5, 7.5}));
  EXPECT_EQ(ArgMax(Softmax(x), -1).ToVector(), (Floats{2, 2}));
  EXPECT_EQ(Max(singa::Concat({Clamp(x, 2, 4), Relu(-x)}, 0)).ToVector(), Floats{4});
  EXPECT_EQ(Take(x, 1, singa::Full({1}, 2, device)).ToVector(), (Floats{3, 6}));
  EXPECT_EQ(OneHot(singa::Full({1}, 1, device), 3).ToVector(), (Floats{0, 1, 0}));
  EXPECT_GT(blocks_taken, 0);
  EXPECT_GE(pool->stats().in_use, x.bytes());
  EXPECT_THROW(Add(x, x.Transpose()), singa::InputError);
  EXPECT_THROW(Tensor::Empty({1 << 20}, device), singa::OutOfMemoryError);
}

TEST_F(Api, DevicesAndThreads) {
  EXPECT_EQ(singa::Version().substr(0, singa::Version().find('.')),
            std::to_string(SINGA_VERSION_MAJOR));
  EXPECT_EQ(singa::AllocationMode::Parse("cuda:1"), singa::AllocationMode::SingleGPU(1));
  EXPECT_EQ(singa::AllocationMode::MultiGPU({0, 1}).ToString(), "cuda:0,1");
  EXPECT_EQ(singa::AllocationMode::Cluster().kind(), singa::AllocationMode::Kind::kCluster);
  EXPECT_EQ(singa::AllocationMode::CPU().LocalDevices(), std::vector<std::string>{"cpu"});
  bool started = false;
  singa::WorkerThread thread(singa::Device::Open(one_cpu),
                             [](const singa::WorkerThread& self) {
                               while (!self.cancelled()) std::this_thread::yield();
                               throw singa::Error("ended");
                             },
                             {.before_start = [&] { started = true; }});
  thread.Start();
  EXPECT_TRUE(started);
  EXPECT_THROW(thread.Stop(), singa::Error);
}

TEST_F(Api, MessagesAndSockets) {
  singa::Router router;
  singa::Dealer dealer({0, 1, singa::Entity::kWorker}, singa::Channel::kParam);
  dealer.Connect(router.Bind("inproc://api"));
  singa::Msg msg;
  msg.set_src(0, 1, singa::Entity::kWorker);
  msg.set_dst(3, singa::Entity::kStub);
  msg.set_type(7);
  msg.set_target(9);
  msg.add_frame("one", 3);
  msg.add_frame("four", 4);
  ASSERT_TRUE(dealer.Send(std::move(msg)));

  singa::Poller poller;
  poller.Add(router);
  ASSERT_EQ(poller.Wait(milliseconds(60000)), &router);
  singa::Msg got = router.Receive().value_or(singa::Msg());
  EXPECT_EQ(std::tuple(got.src_group_id(), got.src_id(), got.dst_id(), got.type(), got.target()),
            std::tuple(0, 1, 3, 7, 9));
  ASSERT_TRUE(got.next_frame());
  EXPECT_EQ(std::string(static_cast<const char*>(got.frame_data()), got.frame_size()), "four");
  singa::Msg reply = got.CopyAddr();
  reply.SwapAddr();
  ASSERT_TRUE(router.Send(std::move(reply)));
  EXPECT_TRUE(dealer.Receive(milliseconds(60000)).has_value());
}

TEST_F(Api, ALoopOfOnesOwn) {
  singa::NetBuilder builder;
  builder.Input("x", {4, 1}, Shape{4, 1})
      .Add("name: 'line' type: kInnerProduct innerproduct_conf { num_output: 1 }")
      .Add("user_type: 'Squared'");
  const auto net =
      builder.Build({.device = singa::Device::Open(one_cpu), .seed = 1, .keep = {"line"}});
  const auto updater = singa::MakeUpdater("learning_rate { base_lr: 0.1 }", *net, {.end = 200});
  const Floats x = {-1, 0, 1, 2}, y = {-1, 1, 3, 5};
  for (int64_t step = 0; step < 200; ++step) {
    net->Feed(step, x, y);
    net->Forward(true);
    net->Backward();
    updater->Update(step);
  }
  const singa::Layer& line = net->layer("line");
  EXPECT_EQ(line.type(), "kInnerProduct");
  EXPECT_EQ(line.srclayers()[0]->role(), singa::LayerRole::kData);
  EXPECT_EQ(line.GetParams()[0]->name(), "line.weight");
  EXPECT_NEAR(net->params()[0]->data().ToVector()[0], 2, 1e-3);

  const auto test = net->ForPhase(singa::NetPhase::kTest, 1);
  singa::Performance performance(*test);
  test->Feed(0, Floats{3}, Floats{5});
  test->Forward(false);
  performance.Update();
  EXPECT_EQ(performance.metrics()[0].name, "loss");
  EXPECT_NEAR(performance.last_loss(), 4, 0.01);

  builder.Save(*net, folder / "line.safetensors");
  const auto model = singa::Model::Load(folder / "line.safetensors", {.device = one_cpu});
  EXPECT_NEAR(model.Predict(Floats{3})[0], 7, 0.01);
}

TEST_F(Api, AJobOfOnesOwnTypesStopsAndResumesOnTwoWorkers) {
  const Floats samples = {-1, 0, 1, 0, -1, 1, 1, 1};
  const singa::Job job = singa::Job::FromString(kOwnJob, std::vector<std::string>{"seed=3"})
                             .WithData("data@train", std::make_shared<singa::MemoryData>(
                                                         Shape{2}, samples, Floats{0, 1, 0, 1}));
  for (const std::string& notice : job.notices()) EXPECT_FALSE(notice.empty());
  const singa::Driver driver(job, one_cpu, {.workers = 2});
  std::atomic<bool> stop = false;
  const singa::RunResult stopped = driver.Train(
      {.folder = folder / "run", .stop = &stop, .on_step = [&](const singa::RunProgress& now) {
         stop = now.step >= 5;
       }});
  EXPECT_FALSE(stopped.finished);
  EXPECT_TRUE(fs::exists(stopped.checkpoint));

  singa::RunStart start;
  std::vector<std::string> phases;
  const singa::RunResult result = driver.Train(
      {.folder = folder / "run",
       .existing = singa::ExistingRun::kResume,
       .on_start = [&](const singa::RunStart& run) { start = run; },
       .on_report = [&](const singa::Report& report) { phases.push_back(report.phase); }});
  EXPECT_TRUE(start.resumed && result.finished);
  EXPECT_EQ(std::tuple(start.device, start.step, start.params), std::tuple("cpu", stopped.step, 7));
  EXPECT_EQ(steps_trained, 40);
  EXPECT_EQ(phases.back(), "test");
  const singa::Report test = result.test.value_or(singa::Report());
  EXPECT_EQ(test.Find("accuracy"), 1.0);
  EXPECT_TRUE(test.Find("size").has_value());
}

TEST_F(Api, AModelPredictsAndTests) {
  const singa::Model model = singa::Model::Load(TrainPlain().model, {.device = one_cpu});
  EXPECT_EQ(model.input_shape(), Shape{2});
  EXPECT_TRUE(model.classifies());
  EXPECT_EQ(model.output_size(), std::ssize(model.output_names()));
  const Floats right = model.Predict(Floats{1, 0});
  EXPECT_NEAR(std::accumulate(right.begin(), right.end(), 0.0), 1, 1e-6);
  EXPECT_EQ(model.TopClasses(right).front().index, 1);
  EXPECT_EQ(model.PredictBytes(std::vector<uint8_t>{1, 0}), right);
  EXPECT_EQ(
      model.PredictTensor(Tensor::FromValues({1, 2}, Floats{1, 0}, singa::Device::Open(one_cpu)))
          .ToVector(),
      right);
  const singa::Report report = model.TestOn(std::make_shared<Points>());
  EXPECT_EQ(report.samples, 32);
  EXPECT_EQ(report.classes.at(1).taken_for, (std::vector<int64_t>{0, 16}));
  EXPECT_EQ(model.Test().ToJson(), report.ToJson());
  EXPECT_THROW(model.Generate({.prompt = "a", .length = 1}), singa::InputError);
}

TEST_F(Api, Tools) {
  const singa::Job job = singa::Job::FromString(kPlainJob);
  const singa::JobSummary summary = singa::CheckJob(job, one_cpu);
  EXPECT_EQ(std::tuple(summary.params, summary.train_samples), std::tuple(6, 32));
  EXPECT_EQ(summary.layers.at(1).outputs.at(0), (Shape{8, 2}));
  EXPECT_TRUE(singa::DrawJob(job, one_cpu).starts_with("digraph"));
  EXPECT_GE(singa::BenchJob(job, one_cpu, {}, {.duration = milliseconds(0)}).steps_timed, 5);
  EXPECT_TRUE(singa::CheckGradients(job, {.device = one_cpu}).passed());
  EXPECT_TRUE(
      singa::CheckLayerGradients("user_type: 'Twice'", {{.shape = {2, 3}}}, {.device = one_cpu})
          .passed());
  EXPECT_EQ(std::ranges::count(singa::ListTypes(), "Scale", &singa::TypeInfo::name), 1);

  const fs::path model = TrainPlain().model;
  EXPECT_GT(singa::ExportOnnx(model, folder / "net.onnx").nodes, 0);
  EXPECT_EQ(singa::ImportOnnx(folder / "net.onnx", folder / "back.safetensors").weights, 6);
  EXPECT_NE(singa::ReportRuns(std::vector{folder / "run"}, {.device = one_cpu}).find("<svg"),
            std::string::npos);

  std::ofstream table(folder / "table.csv");
  table << "x,y\n";
  for (int row = 0; row < 40; ++row)
    table << 0.3 * (row % 7) << ',' << 0.7 * (row % 7) + 0.01 * row << '\n';
  table.close();
  const singa::NewJob made = singa::InitJob({.data = folder / "table.csv", .targets = {"y"}});
  EXPECT_NE(singa::Job::FromString(made.text).ToString().find("kTableInput"), std::string::npos);
}

}  // namespace
