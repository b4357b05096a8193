#include "graph/executor.h"

#include "ops/kernels/elementwise.h"

namespace singa::graph {
namespace {

/// Zeroes what the node will read or add to, and nobody has written.
void ClearUnwrittenGradients(Node& node, bool accumulating) {
  for (const Value* output : node.outputs) {
    if (!output->has_grad && output->grad.defined()) ops::Fill(output->grad, 0);
  }
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const auto& [value, gradient] = node.inputs[i];
    if (gradient == Edge::Gradient::kNone) continue;
    const bool first = gradient != Edge::Gradient::kAdds &&
                       (!accumulating || value->kind != Value::Kind::kParameter);
    const bool overwrites = first && gradient == Edge::Gradient::kOverwrites;
    node.operands[i].write = overwrites ? Write::kOverwrite : Write::kAdd;
    if (first && (!overwrites || node.memory.only_adds)) ops::Fill(value->grad, 0);
  }
}

}  // namespace

void Forward(Node& node, bool training, NodeHook* hook) {
  for (size_t i = 0; i < node.cached_outputs.size(); ++i) {
    if (node.cached_outputs[i].defined())
      ops::Copy(node.cached_outputs[i], {node.outputs[i]->data});
  }
  if (node.cached) return;
  if (hook != nullptr) hook->Before(node, NodeHook::Pass::kForward);
  node.context.training = training;
  node.context.repeating = false;
  node.op->Forward(node.context);
}

void Backward(Node& node, bool accumulating, NodeHook* hook) {
  if (!node.runs_backward()) return;
  for (Node* dropped : node.recomputes) {
    if (hook != nullptr) hook->Before(*dropped, NodeHook::Pass::kRecompute);
    dropped->context.repeating = true;
    dropped->op->Forward(dropped->context);
  }
  if (hook != nullptr) hook->Before(node, NodeHook::Pass::kBackward);
  ClearUnwrittenGradients(node, accumulating);
  node.op->Backward(node.context);
}

}  // namespace singa::graph
