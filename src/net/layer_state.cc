#include "net/layer_state.h"

#include <algorithm>

#include "core/check.h"
#include "net/input/input_layer.h"

namespace singa {

std::string LayerState::ParamName(size_t index) const {
  if (index >= own_params()) {
    const Adapter& adapter = adapters.at((index - own_params()) / 2);
    return (index - own_params()) % 2 == 0 ? adapter.down : adapter.up;
  }
  const auto place_in_proto = static_cast<int>(index);
  if (place_in_proto < proto.param_size() && !proto.param(place_in_proto).name().empty())
    return proto.param(place_in_proto).name();
  return JoinPath(place.original.empty() ? stem() : place.original, params[index]->spec().role);
}

Interval LayerPart::OwnFeatures(int64_t count) const {
  Require(count % units == 0, "{} features do not make its {} equal parts", count, units);
  return {count / units * own.begin, count / units * own.end};
}

std::vector<graph::Edge> LayerState::EdgesOf(size_t index) const {
  std::vector<graph::Edge> edges;
  for (const auto& node : subgraph->nodes) {
    std::ranges::copy_if(node->inputs, std::back_inserter(edges), [&](const graph::Edge& edge) {
      return edge.value->StandsFor(input(index));
    });
  }
  return edges;
}

bool LayerState::WantsGradient(size_t index) const {
  return std::ranges::any_of(EdgesOf(index), &graph::Edge::wants_grad);
}

bool LayerState::runs_backward() const {
  return std::ranges::any_of(subgraph->nodes, &graph::Node::runs_backward);
}

int64_t RowsOverGroup(const Layer& layer) {
  const LayerState& state = layer.state();
  const int64_t rows = state.input(0).shape[0];
  if (state.share().workers == 1) return rows;
  if (const Layer* whole = state.part.whole) return whole->state().input(0).shape[0];
  const auto* const input = dynamic_cast<const InputLayer*>(&OriginOf(layer));
  Require(input != nullptr, "its samples must come from an input layer for workers to share them");
  return rows * input->batch_size() / input->shape()[0];
}

ops::RowShare RowShareOf(const Layer& layer) {
  const BatchShare share = layer.state().share();
  const int64_t rows = RowsOverGroup(layer);
  return {share.FirstRow(rows, share.worker), share.FirstRow(rows, share.worker + 1), rows,
          share.workers > 1 ? layer.state().context->options.reducer : nullptr};
}

void RequireWholeBatches(const Layer& layer) {
  Require(layer.partition_type() != PartitionType::kSamples,
          "it needs all the samples of a batch at once, and each worker has only a share; write "
          "partition_dim: -1 to keep it whole");
  Require(!layer.state().context->options.batches_are_cut,
          "it needs all the samples of a batch at once, and that is cut into micro-batches; write "
          "micro_batches: 1 in neuralnet, and fill the pipeline with updater.accumulate");
}

double TrainingFlopsOf(const Layer& layer) {
  const LayerState& state = layer.state();
  bool inputs = false;
  for (size_t i = 0; i < state.sources.size(); ++i) inputs = inputs || state.WantsGradient(i);
  // Under LoRA, only the adapters' share of the arithmetic has gradients of weights.
  double weights = 0;
  double trained = 0;
  for (const ParamUse& use : state.param_uses) {
    weights += static_cast<double>(use.value->shape.elements());
    if (use.value->has_grad) trained += static_cast<double>(use.value->shape.elements());
  }
  return layer.flops() * (1 + static_cast<int>(inputs) + (trained > 0 ? trained / weights : 0));
}

}  // namespace singa
