#include "net/user_passes.h"

#include <utility>

#include "core/check.h"
#include "net/node.h"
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

void UserPasses::Forward(bool training) {
  tape_.Clear();
  recorded_ = derives_ && layer_.node().runs_backward;
  if (recorded_) StartTape();
  Run(recorded_ ? &tape_ : nullptr, [&] { layer_.ComputeFeature(training, layer_.srclayers()); });
  tape_.NoteOverwriting(layer_.node().workspace.scratch);  // The next layer has it.
}

void UserPasses::Backward() {
  const bool derived = std::exchange(derives_, false);
  try {
    Run(nullptr, [&] { layer_.ComputeGradient(layer_.srclayers()); });
  } catch (...) {
    derives_ = derived;
    throw;
  }
  tape_.Clear();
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
