#include "net/user/user_passes.h"

#include <utility>

#include "core/check.h"
#include "net/node.h"
#include "ops/runtime/reducer.h"
#include "singa/ops/ops.h"

namespace singa {

template <typename Pass>
void UserPasses::Run(ops::Tape* tape, const Pass& pass) {
  const NetContext& context = *layer_.node().context;
  try {
    const ops::DispatchScope scope(context.temporaries.get(), tape);
    mirror_.Run(pass);
  } catch (const InputError& error) {
    FailField(layer_.node().origin, "layer \"{}\": {}", layer_.name(), error.what());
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

void UserPasses::StartTape() {
  const Node& node = layer_.node();
  for (size_t i = 0; i < node.edges.size(); ++i) tape_.AddState(node.input(i).data);
  for (const Param* param : node.params) {
    if (!param->trainable()) tape_.AddState(param->data());
    if (param->trainable()) tape_.AddSource(param->data(), param->grad());
  }
  for (size_t i = 0; i < node.edges.size(); ++i) {
    if (node.edges[i].wants_grad) tape_.AddSource(node.input(i).data, node.input(i).grad);
  }
  for (const Value& output : node.outputs) tape_.AddResult(output.data, output.grad);
  for (const Tensor& bytes : {node.workspace.scratch, node.workspace.saved}) {
    tape_.AddTemporary(bytes.Carve(0, {bytes.size() / int64_t{sizeof(float)}}));
  }
  const ops::DispatchScope scope(node.context->temporaries.get(), nullptr);
  for (const MetricSlot& metric : node.metrics) {
    tape_.AddState(metric.tally);
    if (metric.name != "loss" || layer_.loss_weight() == 0) continue;
    tape_.AddResult(metric.tally.Slice(0, 0, 1), Full({1}, layer_.loss_scale(), layer_.device()));
  }
}

void UserPasses::NoteStatistics() {
  const NetContext& context = *layer_.node().context;
  if (layer_.node().share().workers == 1 || context.options.reducer == nullptr) return;
  const ops::DispatchScope scope(context.temporaries.get(), nullptr);
  for (const Param* param : layer_.node().params) {
    if (param->spec().statistic) statistics_.emplace_back(param->data(), Clone(param->data()));
  }
}

/// Moves each by the mean over the samples of the workers' changes, so a count or a constant stays
/// exact.
void UserPasses::MergeStatistics() {
  const Node& node = layer_.node();
  const float rows = node.edges.empty() ? 1 : static_cast<float>(node.input(0).shape[0]);
  for (const auto& [value, before] : statistics_) {
    const ops::DispatchScope scope(node.context->temporaries.get(), nullptr);
    const Tensor sums = Full({value.size() + 1}, rows, layer_.device());
    const Tensor change = sums.Slice(0, 0, value.size()).Reshape(value.shape());
    Store((value - before) * rows, {change});
    node.context->options.reducer->Sum(sums);
    Store(before + change / sums.Select(0, value.size()), {value});
  }
  statistics_.clear();
}

void UserPasses::Forward(bool training) {
  tape_.Clear();
  statistics_.clear();
  if (training) NoteStatistics();
  recorded_ = derives_ && layer_.node().runs_backward;
  if (recorded_) StartTape();
  Run(recorded_ ? &tape_ : nullptr, [&] { layer_.ComputeFeature(training, layer_.srclayers()); });
  tape_.NoteOverwriting(layer_.node().workspace.scratch);  // The next layer has it.
  if (!layer_.node().runs_backward) MergeStatistics();     // Otherwise the gradient may read them.
}

void UserPasses::Backward() {
  const bool derived = std::exchange(derives_, false);
  try {
    const Node& node = layer_.node();
    for (size_t i = 0; i < node.edges.size(); ++i) node.input(i).grad_seen = false;
    Run(nullptr, [&] {
      layer_.ComputeGradient(layer_.srclayers());
      // Only the first pass is judged, as a later one may have reason to skip a source.
      if (derived && !derives_ && node.role == LayerRole::kLoss) RequireTargetGradients();
    });
  } catch (...) {
    derives_ = derived;
    throw;
  }
  tape_.Clear();
  MergeStatistics();
}

void UserPasses::RequireTargetGradients() const {
  const Node& node = layer_.node();
  for (size_t i = 1; i < node.edges.size(); ++i) {
    Require(
        !node.edges[i].wants_grad || node.input(i).grad_seen,
        "its ComputeGradient gives no gradient to \"{0}\", so the parameters behind that source "
        "would never learn; add to input_grad({1}), or let PassesGradient({1}) return false",
        OriginalOf(layer_, i).first->name(), i);
  }
}

void UserPasses::DeriveGradient() {
  derives_ = true;
  const auto require = [&](bool holds, const char* reason) {
    Require(holds, "{} has no ComputeGradient, and its gradient cannot be derived: {}",
            layer_.type(), reason);
  };
  const MemoryUse& memory = layer_.node().memory;
  require(std::exchange(recorded_, false), "no forward pass has been recorded");
  require(memory.backward_inputs == MemoryUse::kAll && memory.backward_outputs &&
              memory.output == MemoryUse::Output::kSeparate && !memory.obeys_sinks,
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
