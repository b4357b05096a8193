#include "singa/net/layer.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <utility>

#include "core/check.h"
#include "net/node.h"
#include "net/tied_params.h"
#include "net/user/user_passes.h"
#include "singa/ops/ops.h"

namespace singa {
namespace {

void RequireSetup(const Node& node, const char* call) {
  Require(node.add_sublayer != nullptr, "{} can only be called in Setup", call);
}

Value& OutputOf(const Layer& layer, size_t index) {
  Require(index < layer.num_outputs(), "layer \"{}\" has no output {}", layer.name(), index);
  return layer.node().outputs[index];
}

Value& InputOf(const Layer& layer, size_t index) {
  Require(index < layer.srclayers().size(), "layer \"{}\" has no input {}", layer.name(), index);
  return layer.node().input(index);
}

Value& OutputFor(const Layer& layer, const Layer* reader) {
  if (reader == nullptr || reader == &layer) return OutputOf(layer, 0);
  const Layer::Sources sources = reader->srclayers();
  return InputOf(*reader, std::ranges::find(sources, &layer) - sources.begin());
}

/// Throws InputError if the memory of one of the layer's tensors may hold another by now.
void RequireLive(const Layer& layer, const Tensor& tensor, bool lasts, const char* what) {
  const NetContext* const context = layer.node().context;
  if (!tensor.defined() || lasts || layer.node().kept || !context->options.reuse_memory) return;
  const Layer* const running = context->running;
  if (running == &layer) return;
  Require(
      running != nullptr && std::ranges::count(running->srclayers(), &layer) > 0,
      "the {} of layer \"{}\" is not kept, and its memory is reused; {}", what, layer.name(),
      running != nullptr ? "name that layer in srclayers" : "list the layer in NetOptions::keep");
}

}  // namespace

Layer::Layer() : node_(std::make_unique<Node>()) {}
Layer::~Layer() = default;

void Layer::Setup(const LayerProto& /*proto*/, Sources /*srclayers*/) {
  DeclareOutput(input_shape());
}

void Layer::SetupAfterPartition(const LayerProto& proto, Sources srclayers) {
  Setup(proto, srclayers);
}

int64_t Layer::partition_units() const {
  const int axis = partition_dimension();
  const bool by_input =
      parts_add_up() && !srclayers().empty() && connection_type(0) == ConnectionType::kOneToOne;
  const Shape& cut = by_input ? input_shape() : shape();
  return axis > 0 && std::cmp_less(axis, cut.rank()) ? cut[axis] : 1;
}

PartitionType Layer::partition_type() const {
  return node_->context->options.share.workers > 1 ? node_->part.type : PartitionType::kWhole;
}

int Layer::partitionid() const {
  return partition_type() == PartitionType::kWhole ? 0 : locationid();
}
int Layer::locationid() const { return node_->context->options.share.worker; }

Interval Layer::own_features(int64_t count) const {
  const LayerPart& part = node_->part;
  Require(count % part.units == 0, "{} features do not make its {} equal parts", count, part.units);
  return {count / part.units * part.own.begin, count / part.units * part.own.end};
}

void RequireWholeBatches(const Layer& layer) {
  Require(layer.partition_type() != PartitionType::kSamples,
          "it needs all the samples of a batch at once, and each worker has only a share; write "
          "partition_dim: -1 to keep it whole");
  Require(!layer.node().context->options.batches_are_cut,
          "it needs all the samples of a batch at once, and that is cut into micro-batches; write "
          "micro_batches: 1 in neuralnet, and fill the pipeline with updater.accumulate");
}

double TrainingFlopsOf(const Layer& layer) {
  const Node& node = layer.node();
  const bool inputs = std::ranges::any_of(node.edges, &Edge::wants_grad);
  const bool params = node.runs_backward && std::ranges::any_of(node.params, &Param::trainable);
  return layer.flops() * (1 + static_cast<int>(inputs) + static_cast<int>(params));
}

void Layer::ComputeGradient(Sources /*srclayers*/) {
  Require<Error>(node_->user != nullptr, "layer \"{}\": {} has no gradient", name(), type());
  node_->user->DeriveGradient();
}

float Layer::loss_scale() const {
  const int64_t samples = RowsOverGroup(*this) * node_->context->options.micro_batches;
  return loss_weight() / static_cast<float>(samples);
}

float Layer::loss_weight() const {
  return role() == LayerRole::kLoss ? ToProto().loss_weight() : 0;
}

const std::string& Layer::name() const { return node_->proto.name(); }
const std::string& Layer::type() const { return node_->type; }
LayerRole Layer::role() const { return node_->role; }
const LayerProto& Layer::ToProto() const { return node_->proto; }
std::span<Param* const> Layer::GetParams() const { return node_->params; }
std::span<const std::string> Layer::fused() const { return node_->fused; }
Layer::Sources Layer::srclayers() const { return node_->sources; }
Layer::Sources Layer::dstlayers() const { return node_->destinations; }

void Layer::AddSrcLayer(Layer* source, size_t output) {
  OutputOf(*source, output);
  node_->sources.push_back(source);
  node_->edges.push_back({.output = output});
}

void Layer::AddDstLayer(Layer* destination) { node_->destinations.push_back(destination); }

size_t Layer::num_outputs() const { return node_->outputs.size(); }
const Shape& Layer::shape(size_t output) const { return OutputOf(*this, output).shape; }

const Tensor& Layer::data(const Layer* reader) const {
  const Value& value = OutputFor(*this, reader);
  RequireLive(*this, value.data, node_->destinations.empty(), "output");
  return value.data;
}

const Tensor& Layer::grad(const Layer* reader) const {
  Value& value = OutputFor(*this, reader);
  RequireLive(*this, value.grad, false, "gradient");
  value.grad_seen = true;
  return value.grad;
}

void Layer::DeclareOutput(const Shape& shape) {
  RequireSetup(*node_, "DeclareOutput");
  Require(shape.rank() > 0 && shape.elements() > 0, "its output {} would be empty", shape);
  node_->outputs.push_back({.shape = shape, .dtype = node_->dtype});
}

Param* Layer::DeclareParam(const ParamSpec& spec) {
  RequireSetup(*node_, "DeclareParam");
  Require(spec.shape.elements() > 0, "its {} {} would be empty", spec.role, spec.shape);
  node_->param_uses.push_back({std::make_unique<Param>(spec)});
  return node_->params.emplace_back(node_->param_uses.back().param.get());
}

size_t Layer::DeclareSubLayer(const std::string& description, const std::vector<size_t>& inputs) {
  RequireSetup(*node_, "DeclareSubLayer");
  for (const size_t index : inputs) InputOf(*this, index);
  node_->add_sublayer(description, inputs);
  return srclayers().size() - 1;
}

size_t Layer::DeclareMetric(const std::string& name) {
  if (node_->context != nullptr) RequireSetup(*node_, "DeclareMetric");
  // A line of metrics.jsonl has these keys of its own, or may gain them.
  constexpr std::array kTaken = {"step",      "phase",   "samples", "lr",     "classes",
                                 "confusion", "targets", "epoch",   "seconds"};
  Require(!name.empty() && std::ranges::count(kTaken, name) == 0,
          "a metric cannot be named \"{}\"; it needs a name other than {}", name,
          fmt::join(kTaken, ", "));
  node_->metrics.push_back({name});
  return node_->metrics.size() - 1;
}

const Shape& Layer::input_shape(size_t input) const { return InputOf(*this, input).shape; }
const std::shared_ptr<Device>& Layer::device() const { return node_->context->options.device; }
DType Layer::dtype() const { return node_->dtype; }

bool Layer::needs_backward() const { return node_->runs_backward; }
bool Layer::needs_input_grad(size_t input) const { return node_->edges.at(input).wants_grad; }
bool Layer::adds_input_grad(size_t input) const {
  return node_->edges.at(input).write == Write::kAdd;
}

const Tensor& Layer::input(size_t index) const { return InputOf(*this, index).data; }
const Tensor& Layer::output(size_t index) const { return OutputOf(*this, index).data; }
const Tensor& Layer::output_grad(size_t index) const { return OutputOf(*this, index).grad; }

Sink Layer::input_grad(size_t index) const {
  Value& value = InputOf(*this, index);
  value.grad_seen = true;
  const Edge& edge = node_->edges[index];
  return edge.wants_grad ? Sink{value.grad, edge.write} : Sink{};
}

Sink Layer::param_grad(const Param* param) const {
  if (param == nullptr || !param->trainable()) return {};
  const size_t index = std::ranges::find(node_->params, param) - node_->params.begin();
  const Write write = node_->param_uses.at(index).write;
  return {param->grad(), node_->context->accumulating || IsTiedWithin(node_->params, *param)
                             ? Write::kAdd
                             : write};
}

const Tensor& Layer::tally(size_t metric) const { return node_->metrics.at(metric).tally; }
void Layer::SetMean(size_t metric, const Tensor& values) const {
  const int64_t rows = input_shape()[0];
  Require(values.shape().rank() > 0 && values.shape()[0] == rows,
          "its {} needs a row for each of the {} samples, and is {}; singa takes the mean",
          node_->metrics.at(metric).name, rows, values.shape());
  Store(values, {tally(metric).Slice(0, 0, 1)});
  Store(Full({1}, static_cast<float>(rows), device()), {tally(metric).Slice(0, 1, 2)});
}

const Workspace& Layer::workspace() const { return node_->workspace; }

}  // namespace singa
