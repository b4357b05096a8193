#include "net/layer_tracer.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "core/check.h"
#include "net/op_scope.h"
#include "ops/loss/tallies.h"
#include "ops/random/training_flag.h"
#include "singa/net/graph.h"
#include "singa/ops/ops.h"

namespace singa {

size_t AddMetricSlot(LayerState& state, const std::string& name) {
  // A line of metrics.jsonl has these keys of its own, or may gain them.
  constexpr std::array kTaken = {"step",      "phase",   "samples", "lr",     "classes",
                                 "confusion", "targets", "epoch",   "seconds"};
  Require(!name.empty() && std::ranges::count(kTaken, name) == 0,
          "a metric cannot be named \"{}\"; it needs a name other than {}", name,
          fmt::join(kTaken, ", "));
  state.metrics.push_back({name});
  return state.metrics.size() - 1;
}

void RequireRowForEachSample(const std::string& metric, const Tensor& values, int64_t rows) {
  Require(values.shape().rank() > 0 && values.shape()[0] == rows,
          "its {} needs a row for each of the {} samples, and is {}; singa takes the mean", metric,
          rows, values.shape());
}

void LayerTracer::Define(Layer& layer, graph::OpGraph& graph, AddSubLayer add_sublayer) {
  LayerState& state = layer.state();
  LayerTracer tracer(layer, graph, std::move(add_sublayer));
  OpScope scope(layer);
  const ops::DispatchScope dispatch({.layer = &scope, .tracer = &tracer});
  Graph builder(layer);
  state.tracer = &tracer;
  layer.Define(builder);
  state.tracer = nullptr;
  for (const MetricSlot& metric : state.metrics) {
    Require(metric.tally != nullptr && !metric.tally->readers.empty(),
            "its Define never sets the metric \"{}\"; call {}", metric.name,
            metric.name == "loss" ? "SetLoss" : "Graph::AddMetric");
  }
}

LayerTracer& LayerTracer::Of(const Layer& layer, std::string_view call) {
  Require(layer.state().tracer != nullptr, "{} can only be called in Setup or Define", call);
  return *layer.state().tracer;
}

Tensor LayerTracer::SymbolOf(graph::Value& value) {
  Tensor symbol = TensorAccess::Symbolic(value.shape, layer_.state().context->options.device);
  symbols_[TensorAccess::StorageOf(symbol).lock().get()] = {symbol, &value};
  return symbol;
}

graph::Value& LayerTracer::ValueOf(const Tensor& tensor) {
  if (TensorAccess::IsSymbolic(tensor)) {
    const auto known = symbols_.find(TensorAccess::StorageOf(tensor).lock().get());
    Require(known != symbols_.end(), "it uses a tensor from another call of Define");
    return *known->second.second;
  }
  const std::shared_ptr<Device>& device = layer_.state().context->options.device;
  Require(tensor.device() == device, "its constant {} must be made on the layer's device()",
          tensor.shape());
  graph::Value& constant = graph_.NewValue(tensor.shape(), graph::Value::Kind::kFixed);
  constant.data = tensor.IsDense() && tensor.dtype() == DType::kFloat32 ? tensor : Clone(tensor);
  return constant;
}

std::vector<Tensor> LayerTracer::AddNode(std::shared_ptr<ops::Op> op,
                                         std::span<const Tensor> inputs,
                                         std::span<const Shape> outputs) {
  LayerState& state = layer_.state();
  std::vector<graph::Value*> read;
  for (const Tensor& input : inputs) read.push_back(&ValueOf(input));
  const auto batched = [&](const graph::Value* value) { return batched_.contains(value); };
  if (op->traits().mixes_rows && batched(read.front())) state.mixes_samples = true;

  std::vector<graph::Value*> written;
  std::vector<Tensor> symbols;
  for (const Shape& shape : outputs) {
    Require(shape.elements() > 0, "{} would give the empty tensor {}", op->traits().name, shape);
    symbols.push_back(SymbolOf(*written.emplace_back(&graph_.NewValue(shape))));
    if (std::ranges::any_of(read, batched)) batched_.insert(written.back());
  }
  graph::AddNode(*state.subgraph, std::move(op), read, written);
  return symbols;
}

Tensor LayerTracer::Input(size_t index) {
  Require(index < layer_.srclayers().size(), "layer \"{}\" has no input {}", layer_.name(), index);
  graph::Value& value = layer_.state().input(index);
  batched_.insert(&value);
  return SymbolOf(value);
}

Tensor LayerTracer::AddFixed(const Shape& shape, const Tensor& memory, DType dtype) {
  graph::Value& value = graph_.NewValue(shape, graph::Value::Kind::kFixed);
  value.data = memory;
  value.format.dtype = dtype;
  return SymbolOf(value);
}

void LayerTracer::AddIntegerOutput(const Shape& shape, const Tensor& memory) {
  layer_.state().subgraph->outputs.push_back(&ValueOf(AddFixed(shape, memory, DType::kInt64)));
}

Tensor LayerTracer::AddTally(const std::string& name) {
  std::vector<MetricSlot>& metrics = layer_.state().metrics;
  const size_t index = std::ranges::find(metrics, name, &MetricSlot::name) - metrics.begin();
  if (index == metrics.size()) AddMetricSlot(layer_.state(), name);
  Require(metrics[index].tally == nullptr, "it sets the metric \"{}\" twice", name);
  metrics[index].tally = &graph_.NewValue({2}, graph::Value::Kind::kFixed);
  return SymbolOf(*metrics[index].tally);
}

void LayerTracer::AddOutput(const Tensor& value) {
  Require(value.defined() && value.shape().rank() > 0 && value.size() > 0,
          "its output {} would be empty", value.shape());
  graph::Subgraph& subgraph = *layer_.state().subgraph;
  graph::Value* output = &ValueOf(value);
  // Each output is a value of its own. Where it can, the planner makes this copy a view.
  if (output->producer == nullptr || output->producer->subgraph != &subgraph ||
      output->visibility != graph::Value::Visibility::kInner)
    output = &ValueOf(Clone(SymbolOf(*output)));
  output->visibility = graph::Value::Visibility::kOutput;
  subgraph.outputs.push_back(output);
}

size_t Graph::num_inputs() const { return layer_.srclayers().size(); }
Tensor Graph::input(size_t index) const { return LayerTracer::Of(layer_, "input").Input(index); }

Tensor Graph::training() const {
  LayerTracer::Of(layer_, "training");
  return ops::TrainingFlag();
}

Tensor Graph::AddParam(const ParamSpec& spec) {
  layer_.DeclareParam(spec);
  return LayerTracer::Of(layer_, "AddParam").SymbolOf(*layer_.state().param_uses.back().value);
}

void Graph::AddOutput(const Tensor& value) {
  LayerTracer::Of(layer_, "AddOutput").AddOutput(value);
}

void Graph::AddMetric(const std::string& name, const Tensor& values) {
  const int64_t rows = layer_.input_shape()[0];
  RequireRowForEachSample(name, values, rows);
  ops::TallySum(values, static_cast<float>(rows), name == "loss" ? layer_.loss_scale() : 0,
                LayerTracer::Of(layer_, "AddMetric").AddTally(name));
}

}  // namespace singa
