#include "net/harness.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <numeric>

#include "core/check.h"
#include "core/random.h"
#include "io/formats/safetensors.h"
#include "io/prototxt/prototxt.h"
#include "net/tallies.h"
#include "singa/job.pb.h"
#include "singa/net/registry.h"
#include "singa/ops/ops.h"
#include "support/assertions.h"
#include "support/files.h"
#include "train/worker_state.h"

namespace singa {

void PrintTo(const Shape& shape, std::ostream* out) { *out << shape.ToString(); }

void PrintTo(const DeviceOptions& options, std::ostream* out) {
  if (options.name != "cpu") {
    *out << options.name.substr(0, options.name.find(':'));
    return;
  }
  *out << options.name << "_threads" << options.threads << (options.wide_vectors ? "" : "_narrow");
}

namespace test {
namespace {

template <Layout Order>
class SourceLayer final : public Layer {
 public:
  void Setup(const LayerProto& proto, Sources /*srclayers*/) override {
    Shape sizes;
    for (const int32_t size : proto.reshape_conf().shape()) sizes.push_back(size);
    value_ = DeclareParam({.role = "value", .shape = sizes, .fan_in = 3});  // Uniform in (-1, 1).
    DeclareOutput(sizes);
  }
  std::optional<Layout> layout() const override { return Order; }
  // So that the layer under test may work in place.
  MemoryUse Prepare() override { return {.backward_outputs = false}; }
  void ComputeFeature(bool /*training*/, Sources /*srclayers*/) override {
    Store(value_->data(), {mutable_data()});
  }
  void ComputeGradient(Sources /*srclayers*/) override {
    Store(grad(), {value_->grad(), Write::kAdd});
  }

 private:
  Param* value_ = nullptr;
};

class DotLayer final : public Layer {
 public:
  void Setup(const LayerProto& /*proto*/, Sources /*srclayers*/) override {
    DeclareMetric("loss");
    weights_ = DotWeights(name(), input_shape().elements());
    gradient_ = Tensor::Empty(input_shape(), device());
    Assign(gradient_, weights_);
    gradient_ = Multiply(gradient_, Full({}, loss_weight(), device()));
  }
  MemoryUse Prepare() override { return {.backward_inputs = 0}; }
  void ComputeFeature(bool /*training*/, Sources /*srclayers*/) override {
    seen_ = input().ToVector();
    loss_ = std::inner_product(seen_.data(), seen_.data() + seen_.size(), weights_.data(), 0.0);
    Assign(tally(0), {loss_, 1});
  }
  void ComputeGradient(Sources srclayers) override {
    Store(gradient_, {srclayers[0]->mutable_grad(this), Write::kAdd});
  }

  double loss() const { return loss_; }
  Array seen() const { return {input_shape(), {seen_.begin(), seen_.end()}}; }

 private:
  Values weights_;
  Tensor gradient_;
  std::vector<float> seen_;
  double loss_ = 0;
};

class SquareLayer final : public Layer {
 public:
  void Setup(const LayerProto& /*proto*/, Sources /*srclayers*/) override {
    DeclareOutput(input_shape());
  }
  void ComputeFeature(bool /*training*/, Sources srclayers) override {
    const Tensor& x = srclayers[0]->data(this);
    ASSERT_TRUE(x.IsDense() && data().IsDense()) << "a user's layer sees row-major tensors";
    Store(Multiply(x, x), {mutable_data()});
  }
  void ComputeGradient(Sources srclayers) override {
    const Tensor& x = srclayers[0]->data(this);
    Store(Multiply(Add(x, x), grad()), {srclayers[0]->mutable_grad(this), Write::kAdd});
  }
};

template <typename Class>
void RegisterWithTraits(const std::string& type, const LayerTraits& traits) {
  UserType described = UserType::Of<Class>(type);
  described.traits = traits;
  singa::Register(described);
}

std::unique_ptr<NeuralNet> BuildNet(const std::string& layers, const NetSetup& setup) {
  [[maybe_unused]] static const bool registered = [] {
    const LayerTraits sourceless{.min_sources = 0, .max_sources = 0};
    RegisterWithTraits<SourceLayer<Layout::kRowMajor>>("Source", sourceless);
    RegisterWithTraits<SourceLayer<Layout::kChannelsLast>>("ChannelsLastSource", sourceless);
    RegisterWithTraits<DotLayer>("Dot", {.role = LayerRole::kLoss, .reads_scores = true});
    RegisterWithTraits<SquareLayer>("Square", {});
    return true;
  }();
  NetProto proto;
  io::ParsePrototxt(layers, "net", proto);
  return std::make_unique<NeuralNet>(proto, setup);
}

double Peak(const Values& values) {
  double peak = 0;
  for (const double value : values) peak = std::max(peak, std::fabs(value));
  return peak;
}

testing::AssertionResult Within(const Values& actual, const Values& expected, double limit) {
  if (actual.size() != expected.size()) {
    return testing::AssertionFailure() << actual.size() << " values, not " << expected.size();
  }
  for (size_t i = 0; i < actual.size(); ++i) {
    if (std::fabs(actual[i] - expected[i]) <= limit) continue;
    return testing::AssertionFailure() << fmt::format("value {} of {} is {}, not {} within {}", i,
                                                      actual.size(), actual[i], expected[i], limit);
  }
  return testing::AssertionSuccess();
}

std::string ToIdx(const Array& array) {
  return Idx(kIdxFloat, std::vector<uint32_t>(array.shape.begin(), array.shape.end()),
             BigEndian(std::vector<float>(array.values.begin(), array.values.end())));
}

}  // namespace

Values RandomValues(int64_t count, const std::string& name, double low, double high) {
  const uint64_t key = RandomKey(0, "test", name);
  Values values(count);
  for (int64_t i = 0; i < count; ++i) {
    values[i] = static_cast<float>(low + (high - low) * RandomUniform(key, i));
  }
  return values;
}

Values Read(const Tensor& tensor) {
  const std::vector<float> values = tensor.ToVector();
  return {values.begin(), values.end()};
}

void Assign(const Tensor& tensor, const Values& values) {
  tensor.Assign(std::vector<float>(values.begin(), values.end()));
}

Array Fixture(const std::string& name) {
  static const io::TensorFile file =
      io::ReadTensors(SINGA_SOURCE_DIR "/test/fixtures/pytorch.safetensors");
  const io::StoredTensor& stored = file.tensors.at(name);
  const std::vector<float> values = stored.ToFloats();
  return {Shape(stored.shape), {values.begin(), values.end()}};
}

testing::AssertionResult Near(const Values& actual, const Values& expected, double tolerance) {
  return Within(actual, expected, tolerance * Peak(expected));
}

testing::AssertionResult Near(const NamedValues& actual, const NamedValues& expected,
                              double tolerance) {
  if (actual.size() != expected.size()) return testing::AssertionFailure() << "the names differ";
  double peak = 0;
  for (const auto& entry : expected) peak = std::max(peak, Peak(entry.second));
  for (const auto& [name, values] : expected) {
    testing::AssertionResult result = Within(actual.at(name), values, tolerance * peak);
    if (!result) return result << " in " << name;
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult Contains(const std::string& text, const std::string& part) {
  return test::Says(text, {part});
}

std::string Source(const std::string& name, const Shape& shape, Layout layout) {
  return fmt::format("layer {{ name: '{}' user_type: '{}Source' reshape_conf {{ shape: {} }} }}\n",
                     name, layout == Layout::kRowMajor ? "" : "ChannelsLast", shape);
}

std::string RandomInput(int64_t batch_size, const Shape& sample, int classes) {
  return fmt::format(
      "layer {{ name: 'data' type: kRandomInput random_conf {{ num_classes: {} num_samples: 96 }} "
      "store_conf {{ batchsize: {} shape: {} mean_value: 128 std_value: 74 shuffle: false }} }}\n",
      classes, batch_size, sample);
}

Values DotWeights(const std::string& name, int64_t count) {
  return RandomValues(count, "weights of " + name);
}

Array SeenBy(const NeuralNet& net, const std::string& dot) {
  return dynamic_cast<const DotLayer&>(net.layer(dot)).seen();
}

Param& ParamOf(const NeuralNet& net, const std::string& name) {
  for (Param* param : net.params()) {
    if (param->name() == name) return *param;
  }
  Fail<Error>("the net has no parameter \"{}\"", name);
}

NamedValues ValuesOf(const NeuralNet& net) {
  NamedValues values;
  for (const Param* param : net.params()) values[param->name()] = Read(param->data());
  return values;
}

NamedValues GradientsOf(const NeuralNet& net) {
  NamedValues values;
  for (const Param* param : net.params()) {
    if (param->trainable()) values[param->name()] = Read(param->grad());
  }
  return values;
}

Names LayerNames(const NeuralNet& net) {
  Names names;
  for (const Layer* layer : net.layers()) names.push_back(layer->name());
  return names;
}

double Objective(NeuralNet& net) {
  const std::span<const Tally> tallies = net.tallies().Read();
  double total = 0;
  for (size_t i = 0; i < tallies.size(); ++i) {
    const auto& [layer, name] = net.tallies().metrics()[i];
    if (name != "loss" || tallies[i].count == 0) continue;
    const auto* const dot = dynamic_cast<const DotLayer*>(layer);
    total +=
        layer->loss_weight() *
        (dot != nullptr ? dot->loss() : static_cast<double>(tallies[i].sum) / tallies[i].count);
  }
  return total;
}

void Propagate(NeuralNet& net, const BatchPosition& position) {
  net.LoadBatch(position);
  net.Forward(true);
  net.Backward();
}

TempFile::TempFile(const std::string& content) : path_(testing::TempDir() + "singa-XXXXXX") {
  const int descriptor = mkstemp(path_.data());
  Require<Error>(descriptor >= 0, "cannot create {}", path_);
  close(descriptor);
  std::ofstream(path_, std::ios::binary) << content;
}

TempFile::~TempFile() {
  std::error_code ignored;
  std::filesystem::remove(path_, ignored);
}

IdxData::IdxData(const Array& samples, const Values& labels)
    : samples_(ToIdx(samples)), labels_(ToIdx({{std::ssize(labels)}, labels})) {}

std::string IdxData::Input(int64_t batch_size) const {
  return fmt::format(
      "layer {{ name: 'data' type: kIdxInput store_conf {{ path: '{}' label_path: '{}' "
      "batchsize: {} shuffle: false }} }}\n",
      samples_.path(), labels_.path(), batch_size);
}

Trainer::Trainer(const std::string& settings, const std::string& layers,
                 const std::shared_ptr<Device>& device) {
  JobProto job;
  io::ParsePrototxt(settings + " disp_freq: 0", "job", job);
  net_ = BuildNet(layers, {{.device = device, .micro_batches = job.updater().accumulate()}});
  worker_.Setup(job, net_);
  performance_ = std::make_unique<Performance>(*net_);
}

double Trainer::Step() {
  worker_.RunOneBatch(worker_.state().position.step, *performance_);
  return performance_->last_loss();
}

Values Trainer::Train(int steps) {
  Values losses(steps);
  for (double& loss : losses) loss = Step();
  return losses;
}

std::vector<DeviceOptions> AllDevices() {
  return {{.name = "cpu", .threads = 1},
          {.name = "cpu", .threads = 3},
          {.name = "cpu", .threads = 1, .wide_vectors = false},
          {.name = "simulated:0", .precision = Precision::kFloat32},
          {.name = "cuda:0", .precision = Precision::kFloat32, .deterministic = true}};
}

void DeviceTest::SetUp() {
  SINGA_NEED_DEVICE(GetParam().name);
  device_ = Device::Open(GetParam());
}

std::unique_ptr<NeuralNet> DeviceTest::BuildAs(const std::string& layers, NetSetup setup) const {
  if (!setup.device) setup.device = device_;
  return BuildNet(layers, setup);
}

Tensor DeviceTest::ToTensor(const Array& array) const {
  Tensor tensor = Tensor::Empty(array.shape, device_);
  Assign(tensor, array.values);
  return tensor;
}

}  // namespace test
}  // namespace singa
