#include "net/layer_passes.h"

#include <algorithm>

#include "core/check.h"
#include "net/node.h"
#include "net/param_store.h"
#include "net/tied_params.h"
#include "net/user/user_passes.h"
#include "ops/kernels/elementwise.h"

namespace singa {
namespace {

/// Tells the net, for a scope, whose pass is running.
class ScopedPass {
 public:
  explicit ScopedPass(const Layer& layer) : context_(*layer.node().context) {
    context_.running = &layer;
  }
  ScopedPass(const ScopedPass&) = delete;
  ScopedPass& operator=(const ScopedPass&) = delete;
  ~ScopedPass() { context_.running = nullptr; }

 private:
  const NetContext& context_;
};

/// Runs one pass of a layer.
template <typename Pass>
void Blaming(const Layer& layer, const Pass& pass) {
  RequireRunnable(layer.node().context->options);
  const ScopedPass scope(layer);
  try {
    pass();
  } catch (const QueueError& error) {
    Fail<Error>("layer \"{}\": {}", layer.name(), error.what());
  }
}

/// Zeroes what a layer's backward pass will read or add to, and nobody has written.
void ClearUnwrittenGradients(const Node& node) {
  for (const Value& output : node.outputs) {
    if (!output.has_grad && output.grad.defined()) ops::Fill(output.grad, 0);
  }
  const bool only_adds = !node.memory.obeys_sinks;
  for (size_t i = 0; only_adds && i < node.edges.size(); ++i) {
    if (node.edges[i].write == Write::kOverwrite) ops::Fill(node.input(i).grad, 0);
  }
  if (node.context->accumulating) return;
  for (const ParamUse& use : node.param_uses) {
    if (use.write == Write::kOverwrite && (only_adds || IsTiedWithin(node.params, *use.param))) {
      ops::Fill(use.param->grad(), 0);
    }
  }
}

}  // namespace

void RequireRunnable(const NetSetup& net) {
  Require(!net.shapes_only, "a net that was built with shapes_only cannot run");
}

void ForwardLayer(Layer& layer, bool training) {
  UserPasses* const user = layer.node().user.get();
  layer.node().training = training;
  layer.node().repeating = false;
  Blaming(layer, [&] {
    user != nullptr ? user->Forward(training) : layer.ComputeFeature(training, layer.srclayers());
  });
}

std::span<Param* const> BackwardLayer(Layer& layer) {
  const Node& node = layer.node();
  if (!node.runs_backward) return {};
  for (Layer* dropped : node.recomputes) {
    dropped->node().repeating = true;
    Blaming(*dropped,
            [&] { dropped->ComputeFeature(dropped->node().training, dropped->srclayers()); });
  }
  Blaming(layer, [&] {
    ClearUnwrittenGradients(node);
    node.user ? node.user->Backward() : layer.ComputeGradient(layer.srclayers());
  });
  return node.finishes;
}

const Layer* FindNonFiniteLayer(const NeuralNet& net, bool training) {
  const Layer* first = nullptr;
  for (Layer* each : net.layers()) {
    ForwardLayer(*each, training);  // To the end, as other workers may wait in a later layer.
    const Node& node = each->node();
    const bool finite =
        (node.part.only_labels ||
         std::ranges::all_of(node.outputs,
                             [](const Value& y) { return y.omitted || IsFinite(y.data); })) &&
        std::ranges::all_of(node.metrics, IsFinite, &MetricSlot::tally) &&
        std::ranges::all_of(node.params, IsFinite, &Param::data);
    if (!finite && first == nullptr) first = each;
  }
  return first;
}

}  // namespace singa
