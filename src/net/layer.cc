#include "singa/net/layer.h"

#include <algorithm>
#include <utility>

#include "core/check.h"
#include "net/layer_state.h"
#include "net/layer_tracer.h"
#include "net/user/opaque_op.h"
#include "singa/net/graph.h"
#include "singa/ops/ops.h"

namespace singa {
namespace {

graph::Value& OutputOf(const Layer& layer, size_t index) {
  Require(layer.state().subgraph != nullptr && index < layer.num_outputs(),
          "layer \"{}\" has no output {}", layer.name(), index);
  return layer.state().output(index);
}

/// While an opaque layer runs, this returns the input in the format that the layer has asked for.
graph::Value& InputOf(const Layer& layer, size_t index) {
  const LayerState& state = layer.state();
  Require(index < state.sources.size(), "layer \"{}\" has no input {}", layer.name(), index);
  if (!state.opaque || state.context->running != &layer) return state.input(index);
  return *state.opaque->edge(index).value;
}

/// Returns the output that `reader` is connected to, or else the first, as the running layer sees
/// it.
graph::Value& OutputFor(const Layer& layer, const Layer* reader) {
  const bool named = reader != nullptr && reader != &layer;
  if (!named) reader = layer.state().context->running;
  for (size_t i = 0; reader != nullptr && i < reader->srclayers().size(); ++i) {
    if (reader->srclayers()[i] == &layer && (named || reader->state().source_outputs[i] == 0))
      return InputOf(*reader, i);
  }
  if (named) Fail("layer \"{}\" does not read \"{}\"", reader->name(), layer.name());
  return OutputOf(layer, 0);
}

/// Throws InputError if the memory of one of the layer's tensors may hold another by now.
void RequireLive(const Layer& layer, const Tensor& tensor, bool lasts, const char* what) {
  const NetContext& context = *layer.state().context;
  Require(!context.idle,
          "layer \"{}\" is one of a batch of another size; ask the net for it again after Feed",
          layer.name());
  if (!tensor.defined() || lasts || !context.options.reuse_memory) return;
  const Layer* const running = context.running;
  if (running == &layer) return;
  Require(
      running != nullptr && std::ranges::count(running->srclayers(), &layer) > 0,
      "the {} of layer \"{}\" is not kept, and its memory is reused; {}", what, layer.name(),
      running != nullptr ? "name that layer in srclayers" : "list the layer in NetOptions::keep");
}

/// Throws InputError, which names `call`, for a layer that overrides Define.
OpaqueOp& OpaqueOf(const Layer& layer, const char* call) {
  Require(layer.state().opaque != nullptr,
          "{} is for a layer with a ComputeFeature; Define works on the tensors of its Graph",
          call);
  return *layer.state().opaque;
}

}  // namespace

Layer::Layer() : state_(std::make_unique<LayerState>()) {}
Layer::~Layer() = default;

void Layer::Define(Graph& /*graph*/) { OpaqueOp::Define(*this); }

void Layer::Setup(const LayerProto& /*proto*/, Sources /*srclayers*/) {
  DeclareOutput(input_shape());
}

void Layer::SetupAfterPartition(const LayerProto& proto, Sources srclayers) {
  Setup(proto, srclayers);
}

void Layer::ComputeFeature(bool /*training*/, Sources /*srclayers*/) {
  Fail("{} overrides neither Define nor ComputeFeature", type());
}

void Layer::ComputeGradient(Sources /*srclayers*/) {
  OpaqueOf(*this, "ComputeGradient").DeriveGradient();
}

double Layer::flops() const {
  double total = 0;
  for (const auto& node : state_->subgraph->nodes) total += node->op->flops(node->context);
  return total;
}

int Layer::partition_dimension() const { return state_->mixes_samples ? -1 : 0; }

int64_t Layer::partition_units() const {
  const int axis = partition_dimension();
  const bool by_input =
      parts_add_up() && !srclayers().empty() && connection_type(0) == ConnectionType::kOneToOne;
  const Shape& cut = by_input ? input_shape() : shape();
  return axis > 0 && std::cmp_less(axis, cut.rank()) ? cut[axis] : 1;
}

PartitionType Layer::partition_type() const {
  return state_->context->options.share.workers > 1 ? state_->part.type : PartitionType::kWhole;
}

int Layer::partitionid() const {
  return partition_type() == PartitionType::kWhole ? 0 : locationid();
}
int Layer::locationid() const { return state_->context->options.share.worker; }
Interval Layer::own_features(int64_t count) const { return state_->part.OwnFeatures(count); }

float Layer::loss_scale() const {
  const int64_t samples = RowsOverGroup(*this) * state_->context->options.micro_batches;
  return loss_weight() / static_cast<float>(samples);
}

float Layer::loss_weight() const {
  return role() == LayerRole::kLoss ? ToProto().loss_weight() : 0;
}

const std::string& Layer::name() const { return state_->proto.name(); }
const std::string& Layer::type() const { return state_->type; }
LayerRole Layer::role() const { return state_->traits.role; }
const LayerProto& Layer::ToProto() const { return state_->proto; }
std::span<Param* const> Layer::GetParams() const { return state_->params; }
std::span<const std::string> Layer::fused() const { return state_->fused; }
Layer::Sources Layer::srclayers() const { return state_->sources; }
Layer::Sources Layer::dstlayers() const { return state_->destinations; }

void Layer::AddSrcLayer(Layer* source, size_t output) {
  OutputOf(*source, output);
  state_->sources.push_back(source);
  state_->source_outputs.push_back(output);
}

void Layer::AddDstLayer(Layer* destination) { state_->destinations.push_back(destination); }

size_t Layer::num_outputs() const {
  return state_->subgraph != nullptr ? state_->subgraph->outputs.size() : 0;
}
const Shape& Layer::shape(size_t output) const { return OutputOf(*this, output).shape; }
const Shape& Layer::input_shape(size_t input) const { return InputOf(*this, input).shape; }
const std::shared_ptr<Device>& Layer::device() const { return state_->context->options.device; }

const Tensor& Layer::data(const Layer* reader) const {
  const graph::Value& value = OutputFor(*this, reader);
  RequireLive(*this, value.data, value.visibility >= graph::Value::Visibility::kResult, "output");
  return value.data;
}

const Tensor& Layer::grad(const Layer* reader) const {
  const graph::Value& value = OutputFor(*this, reader);
  RequireLive(*this, value.grad, value.visibility == graph::Value::Visibility::kKept, "gradient");
  const Layer* const running = state_->context->running;
  if (running != nullptr && running->state().opaque) running->state().opaque->NoteGradientOf(value);
  return value.grad;
}

Param* Layer::DeclareParam(const ParamSpec& spec) {
  graph::OpGraph& graph = LayerTracer::Of(*this, "DeclareParam").graph();
  Require(spec.shape.elements() > 0, "its {} {} would be empty", spec.role, spec.shape);
  state_->param_uses.push_back(
      {std::make_unique<Param>(spec), &graph.NewValue(spec.shape, graph::Value::Kind::kParameter)});
  return state_->params.emplace_back(state_->param_uses.back().param.get());
}

// NOLINTNEXTLINE(readability-make-member-function-const): the layer gains a source.
size_t Layer::DeclareSubLayer(const std::string& description, const std::vector<size_t>& inputs) {
  const LayerTracer& tracer = LayerTracer::Of(*this, "DeclareSubLayer");
  for (const size_t index : inputs) InputOf(*this, index);
  tracer.add_sublayer()(description, inputs);
  return srclayers().size() - 1;
}

size_t Layer::DeclareMetric(const std::string& name) {
  if (state_->context != nullptr) LayerTracer::Of(*this, "DeclareMetric");
  return AddMetricSlot(*state_, name);
}

void Layer::SetMean(size_t metric, const Tensor& values) const {
  const std::string name = state_->metrics.at(metric).name;
  if (!state_->opaque) {
    Graph(LayerTracer::Of(*this, "SetMean").layer()).AddMetric(name, values);
    return;
  }
  const int64_t rows = input_shape()[0];
  RequireRowForEachSample(name, values, rows);
  Store(values, {tally(metric).Slice(0, 0, 1)});
  Store(Full({1}, static_cast<float>(rows), device()), {tally(metric).Slice(0, 1, 2)});
}

// The rest is for a layer with a ComputeFeature.

void Layer::DeclareOutput(const Shape& shape) {
  graph::OpGraph& graph = LayerTracer::Of(*this, "DeclareOutput").graph();
  OpaqueOf(*this, "DeclareOutput");
  Require(shape.rank() > 0 && shape.elements() > 0, "its output {} would be empty", shape);
  state_->subgraph->outputs.push_back(&graph.NewValue(shape));
  state_->subgraph->outputs.back()->visibility = graph::Value::Visibility::kOutput;
}

DType Layer::dtype() const { return OpaqueOf(*this, "dtype").dtype(); }
bool Layer::needs_backward() const {
  return OpaqueOf(*this, "needs_backward").node().runs_backward();
}
bool Layer::needs_input_grad(size_t input) const {
  return OpaqueOf(*this, "needs_input_grad").edge(input).wants_grad();
}
bool Layer::adds_input_grad(size_t input) const {
  return OpaqueOf(*this, "adds_input_grad").edge(input).gradient !=
         graph::Edge::Gradient::kOverwrites;
}

const Tensor& Layer::input(size_t index) const {
  OpaqueOf(*this, "input");
  return InputOf(*this, index).data;
}
const Tensor& Layer::output(size_t index) const { return OutputOf(*this, index).data; }
const Tensor& Layer::output_grad(size_t index) const { return OutputOf(*this, index).grad; }

Sink Layer::input_grad(size_t index) const {
  OpaqueOp& op = OpaqueOf(*this, "input_grad");
  op.NoteGradientOf(InputOf(*this, index));
  return op.node().context.input_grad(index);
}

Sink Layer::param_grad(const Param* param) const {
  if (param == nullptr) return {};
  const size_t index = std::ranges::find(state_->params, param) - state_->params.begin();
  Require(index < state_->params.size(), "\"{}\" is not one of its parameters", param->name());
  return OpaqueOf(*this, "param_grad").node().context.input_grad(srclayers().size() + index);
}

const Tensor& Layer::tally(size_t metric) const {
  OpaqueOf(*this, "tally").node();
  return state_->metrics.at(metric).tally->data;
}

const Workspace& Layer::workspace() const {
  return OpaqueOf(*this, "workspace").node().context.workspace;
}

}  // namespace singa
