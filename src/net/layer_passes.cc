#include "net/layer_passes.h"

#include <algorithm>
#include <ranges>

#include "core/check.h"
#include "graph/executor.h"
#include "net/layer_state.h"
#include "net/param_store.h"
#include "net/passes/passes.h"
#include "net/shard/gather_window.h"

namespace singa {
namespace {

/// Tells the net, for a scope, whose pass is running.
class ScopedPass {
 public:
  explicit ScopedPass(const Layer& layer) : context_(*layer.state().context) {
    context_.running = &layer;
  }
  ScopedPass(const ScopedPass&) = delete;
  ScopedPass& operator=(const ScopedPass&) = delete;
  ~ScopedPass() { context_.running = nullptr; }

 private:
  const NetContext& context_;
};

GatherWindow* WindowOf(const Layer& layer) {
  return layer.state().context->options.params->window();
}

/// Runs one pass of a layer, and names that in its errors.
template <typename Pass>
void RunPass(const Layer& layer, const Pass& pass) {
  RequireRunnable(layer.state().context->options);
  const ScopedPass scope(layer);
  try {
    pass();
  } catch (const QueueError& error) {
    Fail<Error>("layer \"{}\": {}", layer.name(), error.what());
  } catch (const InputError& error) {
    FailField(layer.state().place.origin, "layer \"{}\": {}", layer.name(), error.what());
  }
}

}  // namespace

void RequireRunnable(const NetSetup& net) {
  Require(!net.shapes_only, "a net that was built with shapes_only cannot run");
}

void ForwardLayer(Layer& layer, bool training) {
  RunPass(layer, [&] {
    for (const auto& node : layer.state().subgraph->nodes)
      graph::Forward(*node, training, WindowOf(layer));
  });
}

std::span<Param* const> BackwardLayer(Layer& layer, bool from_readers, Write write) {
  const LayerState& state = layer.state();
  const bool accumulating = write == Write::kAdd || state.context->position.micro_batch > 0;
  RunPass(layer, [&] {
    for (const auto& node : std::views::reverse(state.subgraph->nodes)) {
      if (from_readers || !node->for_readers) graph::Backward(*node, accumulating, WindowOf(layer));
    }
  });
  return state.finishes;
}

void AccompanyForward(const NeuralNet& net) {
  for (const Layer* layer : net.layers()) {
    for (const auto& node : layer->state().subgraph->nodes)
      WindowOf(*layer)->Before(*node, GatherWindow::Pass::kForward);
  }
}

const Layer* FindNonFiniteLayer(const NeuralNet& net, bool training) {
  const auto is_finite = [](const graph::Value* value) {
    const bool skipped = value->producer != nullptr && value->producer->cached;
    return skipped || !value->data.defined() || value->format.dtype == DType::kInt64 ||
           IsFinite(value->data);
  };
  const Layer* first = nullptr;
  for (Layer* each : net.layers()) {
    ForwardLayer(*each, training);  // To the end, as other workers may wait in a later layer.
    const LayerState& state = each->state();
    const bool finite = std::ranges::all_of(state.subgraph->outputs, is_finite) &&
                        std::ranges::all_of(state.metrics, is_finite, &MetricSlot::tally) &&
                        std::ranges::all_of(state.params, IsFinite, &Param::data);
    if (!finite && first == nullptr) first = each;
  }
  return first;
}

}  // namespace singa
