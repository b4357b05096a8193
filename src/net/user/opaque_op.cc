#include "net/user/opaque_op.h"

#include <algorithm>
#include <utility>

#include "core/check.h"
#include "net/layer_tracer.h"
#include "net/op_scope.h"
#include "ops/runtime/reducer.h"
#include "singa/ops/ops.h"

namespace singa {

void OpaqueOp::Define(Layer& layer) {
  LayerTracer& tracer = LayerTracer::Of(layer, "Layer::Define");
  LayerState& state = layer.state();
  Require(state.subgraph->nodes.empty(), "a Define of its own cannot call that of Layer");
  const auto op = state.opaque = std::make_shared<OpaqueOp>(layer);
  {
    const ops::DispatchScope eager({});
    // This is a copy, as each sub-layer adds a source.
    op->mirror_.Run([&, sources = state.sources] {
      state.part.whole != nullptr ? layer.SetupAfterPartition(state.proto, sources)
                                  : layer.Setup(state.proto, sources);
    });
  }
  std::vector<graph::Value*> inputs;
  inputs.reserve(state.sources.size() + state.param_uses.size());
  for (size_t i = 0; i < state.sources.size(); ++i) inputs.push_back(&state.input(i));
  for (const ParamUse& use : state.param_uses) inputs.push_back(use.value);
  for (MetricSlot& metric : state.metrics)
    inputs.push_back(metric.tally = &tracer.graph().NewValue({2}, graph::Value::Kind::kFixed));
  op->gradients_seen_.resize(state.sources.size());
  op->node_ = &graph::AddNode(*state.subgraph, op, inputs, state.subgraph->outputs);
}

ops::OpTraits OpaqueOp::traits() const {
  using Gradient = ops::OpTraits::Gradient;
  return {.name = "Opaque",
          .layout = layer_.layout(),
          .mixed_dtype = promised_dtype_ ? promised_dtype_ : layer_.mixed_dtype(),
          .pins_dtype = promised_dtype_.has_value(),
          .effect = ops::OpTraits::Effect::kWrites,
          .gradient = layer_.loss_weight() != 0 ? Gradient::kStarts : Gradient::kPassedOn,
          .replayable = layer_.state().traits.replayable};
}

ops::Format OpaqueOp::InputFormat(size_t input, ops::Format offered, ops::Format own) const {
  return input < layer_.srclayers().size() ? own : offered;
}

bool OpaqueOp::PassesGradient(size_t input) const {
  return input >= layer_.srclayers().size() || layer_.PassesGradient(input);
}

graph::Node& OpaqueOp::node() const {
  Require(node_ != nullptr, "its tensors and gradients are not known yet in Setup");
  return *node_;
}

const graph::Edge& OpaqueOp::edge(size_t source) const {
  Require(source < gradients_seen_.size() || node_ == nullptr, "layer \"{}\" has no input {}",
          layer_.name(), source);
  return node().inputs[source];
}

DType OpaqueOp::dtype() {
  if (node_ != nullptr) {
    const ops::OpContext& context = node_->context;
    if (!context.outputs.empty()) return context.dtype();
    return layer_.srclayers().empty() ? DType::kFloat32 : context.inputs[0].format.dtype;
  }
  const bool narrow = layer_.state().context->options.device->keeps_bfloat16();
  promised_dtype_ = narrow ? layer_.mixed_dtype().value_or(DType::kFloat32) : DType::kFloat32;
  return *promised_dtype_;
}

ops::OpMemory OpaqueOp::Prepare(const ops::OpContext& /*context*/) {
  mirror_.Run([&] { memory_ = layer_.Prepare(); });
  const size_t sources = layer_.srclayers().size();
  uint64_t reads = ops::OpMemory::kAllInputs;
  for (size_t i = memory_.backward_inputs; i < std::min<size_t>(sources, 63); ++i)
    reads &= ~ops::InputBit(i);
  using Output = ops::OpMemory::Output;
  const Output reused =
      memory_.output == MemoryUse::Output::kView ? Output::kView : Output::kInPlace;
  const bool has_both = sources > 0 && layer_.num_outputs() > 0;
  return {.reads_inputs = reads,
          .reads_outputs = memory_.backward_outputs,
          .output = has_both && memory_.output != MemoryUse::Output::kSeparate ? reused
                                                                               : Output::kSeparate,
          .grad_in_place = has_both ? memory_.grad_in_place : std::nullopt,
          .scratch_bytes = memory_.scratch_bytes,
          .saved_bytes = memory_.saved_bytes,
          .only_adds = !memory_.obeys_sinks,
          .reads_output_grads = layer_.role() == LayerRole::kNeuron};
}

template <typename Pass>
void OpaqueOp::Run(ops::Tape* tape, const Pass& pass) {
  const NetContext& context = *layer_.state().context;
  try {
    OpScope layer(layer_, node_->context.training);
    const ops::DispatchScope scope({context.temporaries.get(), tape, &layer});
    mirror_.Run(pass);
  } catch (const Error&) {
    throw;
  } catch (...) {  // The program may want its own type back.
    if (context.options.on_notice)
      context.options.on_notice(fmt::format("layer \"{}\" threw an exception", layer_.name()));
    throw;
  }
  if (mirror_.used() && context.options.on_notice && !std::exchange(noticed_, true)) {
    context.options.on_notice(fmt::format(
        "layer \"{}\" works on host memory, so its tensors are copied from and to {} in every "
        "pass; written with tensor operations, it would run there",
        layer_.name(), context.options.device->name()));
  }
}

void OpaqueOp::StartTape() {
  const LayerState& state = layer_.state();
  const ops::OpContext& context = node_->context;
  for (const ops::Operand& input : context.inputs) tape_.AddState(input.data);
  for (const ops::Operand& input : context.inputs) {
    if (input.wants_grad) tape_.AddSource(input.data, input.grad);
  }
  for (const ops::Operand& output : context.outputs) tape_.AddResult(output.data, output.grad);
  for (const Tensor& bytes : {context.workspace.scratch, context.workspace.saved})
    tape_.AddTemporary(bytes.Carve(0, {bytes.size() / int64_t{sizeof(float)}}));
  const ops::DispatchScope scope({state.context->temporaries.get()});
  for (const MetricSlot& metric : state.metrics) {
    if (metric.name != "loss" || layer_.loss_weight() == 0) continue;
    tape_.AddResult(metric.tally->data.Slice(0, 0, 1),
                    Full({1}, layer_.loss_scale(), layer_.device()));
  }
}

void OpaqueOp::NoteStatistics() {
  const LayerState& state = layer_.state();
  if (state.share().workers == 1 || state.context->options.reducer == nullptr) return;
  const ops::DispatchScope scope({state.context->temporaries.get()});
  for (const Param* param : state.params) {
    if (param->spec().statistic) statistics_.emplace_back(param->data(), Clone(param->data()));
  }
}

/// Moves each by the mean over the samples of the workers' changes, so a count or a constant stays
/// exact.
void OpaqueOp::MergeStatistics() {
  const LayerState& state = layer_.state();
  const float rows = state.sources.empty() ? 1 : static_cast<float>(state.input(0).shape[0]);
  for (const auto& [value, before] : statistics_) {
    const ops::DispatchScope scope({state.context->temporaries.get()});
    const Tensor sums = Full({value.size() + 1}, rows, layer_.device());
    const Tensor change = sums.Slice(0, 0, value.size()).Reshape(value.shape());
    Store((value - before) * rows, {change});
    state.context->options.reducer->Sum(sums);
    Store(before + change / sums.Select(0, value.size()), {value});
  }
  statistics_.clear();
}

void OpaqueOp::Forward(const ops::OpContext& context) {
  tape_.Clear();
  statistics_.clear();
  if (context.training) NoteStatistics();
  recorded_ = derives_ && context.backward;
  if (recorded_) StartTape();
  Run(recorded_ ? &tape_ : nullptr,
      [&] { layer_.ComputeFeature(context.training, layer_.srclayers()); });
  tape_.NoteOverwriting(context.workspace.scratch);  // The next node has it.
  if (!context.backward) MergeStatistics();          // Otherwise the gradient may read them.
}

void OpaqueOp::Backward(const ops::OpContext& /*context*/) {
  const bool derived = std::exchange(derives_, false);
  try {
    gradients_seen_.assign(gradients_seen_.size(), false);
    Run(nullptr, [&] {
      layer_.ComputeGradient(layer_.srclayers());
      // Only the first pass is judged, as a later one may have reason to skip a source.
      if (derived && !derives_ && layer_.role() == LayerRole::kLoss) RequireTargetGradients();
    });
  } catch (...) {
    derives_ = derived;
    throw;
  }
  tape_.Clear();
  MergeStatistics();
}

void OpaqueOp::NoteGradientOf(const graph::Value& value) {
  for (size_t i = 0; i < gradients_seen_.size(); ++i) {
    if (edge(i).value == &value) gradients_seen_[i] = true;
  }
}

void OpaqueOp::RequireTargetGradients() const {
  for (size_t i = 1; i < gradients_seen_.size(); ++i) {
    Require(
        !edge(i).wants_grad() || gradients_seen_[i],
        "its ComputeGradient gives no gradient to \"{0}\", so the parameters behind that source "
        "would never learn; add to input_grad({1}), or let PassesGradient({1}) return false",
        layer_.srclayers()[i]->name(), i);
  }
}

void OpaqueOp::DeriveGradient() {
  derives_ = true;
  const auto require = [&](bool holds, const char* reason) {
    Require(holds, "{} has no ComputeGradient, and its gradient cannot be derived: {}",
            layer_.type(), reason);
  };
  require(std::exchange(recorded_, false), "no forward pass has been recorded");
  require(memory_.backward_inputs == MemoryUse::kAll && memory_.backward_outputs &&
              memory_.output == MemoryUse::Output::kSeparate && !memory_.obeys_sinks,
          "its Prepare may ask for a workspace, but must leave the rest of MemoryUse as it is");
  require(tape_.connected(),
          "no result comes from its inputs or parameters by tensor operations alone. Use those of "
          "singa/ops/ops.h, and end with Store(y, {output()}) or SetLoss");
  require(!tape_.spoiled(),
          "an input, a parameter or a tensor that the gradient needs is written over, lies in "
          "scratch memory, or is open to the host through data(). Clone that tensor first, or read "
          "it with ToVector");
  HostMirror::OnDevice([&] { tape_.Backward(); });
}

}  // namespace singa
