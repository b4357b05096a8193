#include "predict/ports.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/check.h"
#include "data/fields.h"
#include "data/format.h"
#include "net/input/input_layer.h"
#include "net/passes/passes.h"

namespace singa {
namespace {

bool IsRead(const Layer& input, size_t output) {
  return std::ranges::any_of(input.dstlayers(), [&](const Layer* reader) {
    const LayerState& state = reader->state();
    for (size_t i = 0; i < state.sources.size(); ++i) {
      if (state.sources[i] == &input && state.source_outputs[i] == output) return true;
    }
    return false;
  });
}

/// Returns the input whose labels a loss is given, or for a net without losses its likeliest.
LayerProto FindLabeller(const LayerSpecs& specs, const Layer& result) {
  const auto named = [&](const std::string& name) {
    return std::ranges::find_if(specs,
                                [&](const LayerSpec& spec) { return spec.proto.name() == name; });
  };
  const auto loss = named(result.state().stem());
  if (loss != specs.end() && loss->sources.size() > 1 &&
      KindOf(loss->proto).traits.role == LayerRole::kLoss) {
    const SourceName& labels = loss->sources[1];
    const LayerProto& source = named(labels.layer)->proto;
    if (IsInput(source)) return data::FieldNamedBy(labels.output).empty() ? source : LayerProto();
  }
  for (const LayerSpec& spec : specs) {
    const bool names_labels =
        !spec.proto.store_conf().class_name().empty() || !data::TargetScalesOf(spec.proto).empty();
    if (IsInput(spec.proto) && names_labels) return spec.proto;
  }
  return OriginOf(result).ToProto();
}

int64_t CountRowsOf(const FieldSpec& spec, const FieldValues& values) {
  Require(spec.integer ? values.reals.empty() : values.integers.empty(), "\"{}\" takes {}",
          spec.name, spec.integer ? "integers, and not reals" : "reals, and not integers");
  const int64_t count = std::ssize(values.reals) + std::ssize(values.integers);
  if (!spec.varies) {
    Require(values.lengths.empty() && count % spec.shape.elements() == 0,
            "\"{}\" takes no lengths and a whole number of samples {}, and has {} values",
            spec.name, spec.shape, count);
    return count / spec.shape.elements();
  }
  const int64_t each = spec.shape.Sample().elements();
  Require(
      std::ranges::all_of(values.lengths,
                          [&](int64_t length) { return length >= 1 && length <= count; }) &&
          std::accumulate(values.lengths.begin(), values.lengths.end(), int64_t{0}) * each == count,
      "\"{}\" has {} values; it needs a length of at least 1 for each sample, and {} for each "
      "position",
      spec.name, count, each);
  return std::ssize(values.lengths);
}

std::vector<InputPort> FindInputs(const NeuralNet& net) {
  std::vector<InputPort> inputs;
  const NetSetup& setup = net.setup();
  const std::span<Layer* const> layers = net.layers();
  const auto is_result = [&](const Layer& layer) {
    return setup.outputs.empty() ? &layer == layers.back()
                                 : std::ranges::count(setup.keep, layer.name()) > 0;
  };
  for (size_t i = 0; i < layers.size(); ++i) {
    const auto* const input = dynamic_cast<const InputLayer*>(layers[i]);
    if (input == nullptr) continue;
    Require(!is_result(*input) || input->fields().empty(),
            "\"{}\" is an input, whose fields are what the model is given", input->name());
    if (IsRead(*input, 0) || is_result(*input))
      inputs.push_back({{input->name(), input->shape().Sample()}, i});
    for (const InputField& field : input->fields()) {
      if (!IsRead(*input, field.output()) &&
          !(field.spec().varies && IsRead(*input, field.lengths_output())))
        continue;
      inputs.push_back({field.spec(), i, field.output(), &field});
      inputs.back().spec.name = field.name();
    }
  }
  return inputs;
}

}  // namespace

Ports::Ports(const NetProto& proto, const NeuralNet& net) : inputs(FindInputs(net)) {
  const NetSetup& setup = net.setup();
  const std::span<Layer* const> layers = net.layers();
  NetProto named = proto;
  NameLayers(named);
  const LayerSpecs specs = ExpandBlocks(named, NetPhase::kPredict);
  for (size_t i = 0; i < std::max<size_t>(setup.outputs.size(), 1); ++i) {
    const bool main = setup.outputs.empty();
    const Layer& layer = main ? *layers.back() : net.layer(setup.keep[i]);
    const LayerState& state = layer.state();
    OutputPort& port = outputs.emplace_back();
    port.spec = {.name = main ? layer.name() : setup.outputs[i],
                 .shape = layer.shape().Sample(),
                 .varies = state.padded_field != nullptr};
    if (layer.shape()[0] != net.batch_size())
      port.spec.shape = {layer.shape().elements() / net.batch_size()};
    port.layer = std::ranges::find(layers, &layer) - layers.begin();
    for (size_t k = 0; port.spec.varies && k < inputs.size(); ++k) {
      if (inputs[k].spec.name == state.padded_field->name()) port.lengths_from = k;
    }
    port.has_classes = (state.probabilities == Probabilities::kSoftmax ||
                        state.probabilities == Probabilities::kPixelSoftmax) &&
                       layer.shape()[0] == net.batch_size();
    port.has_marks = state.probabilities == Probabilities::kSigmoid;
    if (port.classifies() && state.proto.softmaxloss_conf().has_threshold())
      port.threshold = state.proto.softmaxloss_conf().threshold();
    if (main || KindOf(state.proto).traits.role == LayerRole::kLoss)
      port.labeller = FindLabeller(specs, layer);
  }
}

void Ports::FindVaryingOutputs(const NeuralNet& other) {
  for (OutputPort& port : outputs) {
    const Shape shape = other.layers()[port.layer]->shape().Sample();
    port.spec.varies = shape != port.spec.shape;
    if (port.spec.varies && shape.Sample() != port.spec.shape.Sample())
      port.spec.shape = {port.spec.shape.elements()};
  }
}

int64_t Ports::CountRows(std::span<const FieldValues* const> values) const {
  Require(!inputs.empty(), "its output depends on no input");
  const int64_t rows = CountRowsOf(inputs.front().spec, *values.front());
  for (size_t i = 1; i < inputs.size(); ++i) {
    const int64_t own = CountRowsOf(inputs[i].spec, *values[i]);
    Require(own == rows, "\"{}\" has {} samples, but \"{}\" has {}", inputs[i].spec.name, own,
            inputs.front().spec.name, rows);
  }
  return rows;
}

void Ports::RequireDemands(std::span<const FieldValues* const> values,
                           const std::function<std::string(size_t, int64_t)>& locate) const {
  for (size_t port = 0; port < inputs.size(); ++port) {
    const InputField* const field = inputs[port].field;
    if (field == nullptr || !field->has_demands()) continue;
    std::span<const std::byte> left = BytesIn(*values[port]);
    for (int64_t row = 0; !left.empty(); ++row) {
      const int64_t length = field->spec().varies ? values[port]->lengths[row] : 0;
      const size_t bytes = data::BytesOf(field->spec(), length);
      try {
        field->RequireSample(left.first(bytes), length, [&](const InputField& other) {
          return values[std::ranges::find(inputs, &other, &InputPort::field) - inputs.begin()]
              ->lengths[row];
        });
      } catch (const InputError& error) {
        Fail("{}: {}", locate(port, row), error.what());
      }
      left = left.subspan(bytes);
    }
  }
}

}  // namespace singa
