#include "tools/self_test/net.h"

#include <algorithm>
#include <mutex>

#include "io/prototxt/prototxt.h"
#include "net/tallies.h"
#include "ops/kernels/elementwise.h"
#include "singa/job.pb.h"
#include "singa/net/registry.h"

namespace singa::self_test {
namespace {

constexpr const char* kKink = "kink";

/// Takes its shape from `reshape_conf`.
template <Layout Order>
class Source final : public Layer {
 public:
  void Setup(const LayerProto& proto, Sources /*srclayers*/) override {
    Shape sizes;
    for (const int32_t size : proto.reshape_conf().shape()) sizes.push_back(size);
    value_ = DeclareParam({.role = "input", .shape = sizes});
    DeclareOutput(sizes);
  }
  std::optional<Layout> layout() const override { return Order; }
  std::optional<DType> mixed_dtype() const override { return DType::kBFloat16; }
  MemoryUse Prepare() override { return {.backward_outputs = false, .obeys_sinks = true}; }
  void ComputeFeature(bool /*training*/, Sources /*srclayers*/) override {
    ops::Copy(value_->data(), {output()});
  }
  void ComputeGradient(Sources /*srclayers*/) override {
    ops::Copy(output_grad(), param_grad(value_));
  }

 private:
  Param* value_ = nullptr;
};

class Probe final : public Layer {
 public:
  void Setup(const LayerProto& /*proto*/, Sources /*srclayers*/) override {
    seen_ = Tensor::Empty(input_shape(), device());
    gradient_ = Tensor::Empty(input_shape(), device());
  }
  std::optional<Layout> layout() const override { return std::nullopt; }
  std::optional<DType> mixed_dtype() const override { return std::nullopt; }
  MemoryUse Prepare() override { return {.backward_inputs = 0, .obeys_sinks = true}; }
  void ComputeFeature(bool /*training*/, Sources /*srclayers*/) override {
    ops::Copy(input(), {seen_});
  }
  void ComputeGradient(Sources /*srclayers*/) override { ops::Copy(gradient_, input_grad()); }

  const Tensor& seen() const { return seen_; }
  const Tensor& gradient() const { return gradient_; }

 private:
  Tensor seen_, gradient_;
};

template <typename Class>
void Register(const std::string& type, const LayerTraits& traits) {
  UserType described = UserType::Of<Class>(type);
  described.traits = traits;
  singa::Register(described);
}

void RegisterSourcesAndProbe() {
  const LayerTraits sourceless{.min_sources = 0, .max_sources = 0};
  Register<Source<Layout::kRowMajor>>("self-test row-major source", sourceless);
  Register<Source<Layout::kChannelsLast>>("self-test channels-last source", sourceless);
  Register<Probe>("self-test probe", {.role = LayerRole::kLoss});
}

std::string SourceName(size_t index) { return {static_cast<char>('a' + index)}; }

/// A layer's name may not hold the colon that picks an output.
std::string ProbeName(std::string output) {
  std::ranges::replace(output, ':', '_');
  return "probe_" + output;
}

const Probe& ProbeOf(const NeuralNet& net, const std::string& output) {
  return dynamic_cast<const Probe&>(net.layer(ProbeName(output)));
}

/// The probes of the sources come last, so they are the first to write their gradients.
std::vector<std::string> Probed(const LayerCase& c, Write write) {
  std::vector<std::string> names = c.outputs;
  for (size_t i = 0; write == Write::kAdd && i < c.inputs.size(); ++i) {
    if (std::ranges::count(names, SourceName(i)) == 0) names.push_back(SourceName(i));
  }
  return names;
}

std::string TextOf(const LayerCase& c, Write write) {
  std::string text;
  for (size_t i = 0; i < c.inputs.size(); ++i) {
    text += fmt::format(
        "layer {{ name: '{}' user_type: 'self-test {} source' reshape_conf {{ shape: {} }} }}\n",
        SourceName(i), NameOf(c.layout), c.inputs[i]);
  }
  text += c.layers;
  for (const std::string& output : Probed(c, write)) {
    text += fmt::format("\nlayer {{ name: '{}' user_type: 'self-test probe' srclayers: '{}' }}",
                        ProbeName(output), output);
  }
  return text;
}

/// Keeps every output, and what is added to it, near 1.
Range RangeOf(const ParamSpec& spec, const LayerCase& c) {
  if (spec.role == "input") return c.range;
  if (spec.constant != 0) return {0.5, 1.5};
  const float bound = spec.fan_in > 0 ? 2 / std::sqrt(static_cast<float>(spec.fan_in)) : 1;
  return {-bound, bound};
}

void KeepOutputs(Trial& trial, const NeuralNet& net, const LayerCase& c) {
  for (const std::string& output : c.outputs) {
    trial.Keep("output " + output, ProbeOf(net, output).seen());
  }
}

void KeepMetrics(Trial& trial, NeuralNet& net) {
  const std::span<const Tally> tallies = net.tallies().Read();
  for (size_t i = 0; i < tallies.size(); ++i) {
    trial.Keep("the sum of " + net.tallies().metrics()[i].name, {1}, {tallies[i].sum});
    trial.Keep("the count of " + net.tallies().metrics()[i].name, {1}, {tallies[i].count});
  }
}

void RunBackward(Trial& trial, NeuralNet& net, const LayerCase& c, Write write,
                 const std::vector<bool>& kinks) {
  for (const std::string& output : Probed(c, write)) {
    const Tensor& gradient = ProbeOf(net, output).gradient();
    std::vector<float> values = trial.Values("the gradient of " + output, gradient.size());
    for (size_t i = 0; i < kinks.size() && output == c.outputs.front(); ++i) {
      if (kinks[i]) values.at(i) = 0;
    }
    gradient.Assign(values);
  }
  net.Backward();
  for (const Param* param : net.params()) {
    if (param->trainable()) trial.Keep("the gradient of " + param->name(), param->grad());
    if (param->spec().statistic) trial.Keep(param->name(), param->data());
  }
}

}  // namespace

std::unique_ptr<NeuralNet> BuildCase(Trial& trial, const LayerCase& c, Write write,
                                     NetOptions options) {
  static std::once_flag once;
  std::call_once(once, RegisterSourcesAndProbe);
  NetProto proto;
  io::ParsePrototxt(TextOf(c, write), c.name, proto);
  options.device = trial.device();
  options.micro_batches = write == Write::kAdd ? 2 : 1;
  auto net = std::make_unique<NeuralNet>(proto, std::move(options));
  for (const Param* param : net->params()) {
    const int64_t size = param->shape().elements();
    std::vector<float> values = trial.Values(param->name(), size, RangeOf(param->spec(), c));
    if (param->name() == "a.input") std::fill_n(values.begin(), c.nans, NAN);
    param->data().Assign(values);
    if (!param->trainable()) continue;
    param->grad().Assign(write == Write::kAdd ? trial.Values("earlier " + param->name(), size)
                                              : std::vector(size, NAN));
  }
  net->LoadBatch({.step = 3, .micro_batch = net->options().micro_batches - 1});
  return net;
}

std::vector<bool> FindKinks(Rig& rig, Precision precision, const LayerCase& c) {
  if (c.nans > 0 || c.layers.find(kKink) == std::string::npos) return {};
  const Observations kept = Trial::Run(rig.Reference(), precision, [&](Trial& trial) {
    const auto net = BuildCase(trial, c, Write::kOverwrite, {.keep = {kKink}});
    net->Forward(true);
    trial.Keep(kKink, net->layer(kKink).data());
  });
  const std::vector<float>& values = kept.front().values;
  const auto [low, high] = std::ranges::minmax(values);
  // An output that is within the limit cannot change its sign beyond this.
  const double margin = c.limit(precision) * std::max(-low, high);
  std::vector<bool> kinks(values.size());
  for (size_t i = 0; i < values.size(); ++i) kinks[i] = std::fabs(values[i]) <= margin;
  return kinks;
}

size_t RunCase(Trial& trial, const LayerCase& c, const std::vector<bool>& kinks, bool fuse) {
  size_t fused = 0;
  for (const Write write : kWrites) {
    trial.Begin("building the net");
    const auto net = BuildCase(trial, c, write, {.fuse = fuse});
    for (const Layer* layer : net->layers()) fused += layer->fused().size();
    trial.Begin("forward");
    net->Forward(true);
    KeepOutputs(trial, *net, c);
    if (c.nans > 0) break;
    KeepMetrics(trial, *net);
    trial.Begin("backward, {}", NameOf(write));
    RunBackward(trial, *net, c, write, kinks);
    if (write == Write::kAdd) break;
    trial.Begin("evaluating");
    net->Forward(false);
    KeepOutputs(trial, *net, c);
  }
  return fused;
}

}  // namespace singa::self_test
