// Carries what the net knows of its layers into the graph of ops, and the passes' results back.

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "graph/passes.h"
#include "net/passes/passes.h"

namespace singa {
namespace {

using Visibility = graph::Value::Visibility;

void SetVisibility(const Layer& layer) {
  const LayerState& state = layer.state();
  const NetSetup& options = state.context->options;
  Visibility visibility = layer.dstlayers().empty() ? Visibility::kResult : Visibility::kOutput;
  if (std::ranges::count(options.keep, layer.name()) > 0) {
    visibility = Visibility::kKept;
  } else if (visibility == Visibility::kResult && options.omits_results &&
             options.phase == NetPhase::kTrain && layer.role() == LayerRole::kLoss) {
    visibility = Visibility::kInner;
  }
  for (graph::Value* output : state.subgraph->outputs) output->visibility = visibility;
  if (state.part.only_labels) state.output(0).visibility = Visibility::kInner;
}

/// `firsts` has the first value of each owner.
void BindValues(const Layer& layer, std::map<const Param*, const graph::Value*>& firsts) {
  for (const auto& [param, value] : layer.state().param_uses) {
    value->data = param->data();
    value->grad = param->grad();
    value->format.layout = param->owner().spec().layout;
    value->learnable = param->trainable();
    const auto [first, fresh] = firsts.emplace(&param->owner(), value);
    if (!fresh) value->original = first->second;
  }
}

/// Gives `head` the sources and the readers of the layer that is fused into it.
void TakeOver(Layer& head, const Layer& tail) {
  LayerState& state = head.state();
  for (size_t i = 0; i < tail.srclayers().size(); ++i) {
    Layer* const source = tail.srclayers()[i];
    if (source == &head) continue;
    head.AddSrcLayer(source, tail.state().source_outputs[i]);
    std::ranges::replace(source->state().destinations, &tail, &head);
  }
  state.destinations = tail.state().destinations;
  for (const Layer* reader : state.destinations)
    std::ranges::replace(reader->state().sources, &tail, &head);
  state.fused.push_back(tail.name());
}

void FuseLayers(OwnedLayers& layers, graph::OpGraph& graph) {
  graph::FuseEpilogues(graph);
  std::map<const graph::Subgraph*, std::unique_ptr<Layer>> owners;
  for (std::unique_ptr<Layer>& layer : layers) owners[layer->state().subgraph] = std::move(layer);
  layers.clear();
  for (const graph::Subgraph* subgraph : graph.order()) {
    Layer& head = *layers.emplace_back(std::move(owners.at(subgraph)));
    for (const graph::Subgraph* tail : subgraph->fused) TakeOver(head, *owners.at(tail));
  }
}

void PlanLayerGradients(const OwnedLayers& layers, graph::OpGraph& graph, bool all_gradients) {
  for (const auto& layer : layers) {
    if (layer->role() == LayerRole::kData && all_gradients)
      layer->state().output(0).learnable = true;
  }
  graph::PlanGradients(graph, all_gradients);
  std::set<const Param*> finished;
  for (const auto& layer : layers) {
    LayerState& state = layer->state();
    const bool measures = layer->role() == LayerRole::kLoss || layer->role() == LayerRole::kMetric;
    const auto passed_on = [&](const graph::Node* reader) {
      return reader->runs_backward() && (reader->subgraph != state.subgraph || reader->for_readers);
    };
    for (const graph::Value* output : state.subgraph->outputs) {
      RequireField(
          !measures || !output->has_grad || std::ranges::none_of(output->readers, passed_on),
          state.place.origin,
          "layer \"{}\": a loss depends on its output, but {} passes no gradient back; read "
          "its source instead",
          layer->name(), layer->type());
    }
    // The last writer is the one that comes first in the net.
    for (const auto& [param, value] : state.param_uses) {
      if (value->has_grad && finished.insert(&param->owner()).second)
        state.finishes.push_back(&param->owner());
    }
  }
}

}  // namespace

void CompleteGraph(OwnedLayers& layers, graph::OpGraph& graph, const NetSetup& options) {
  std::map<const Param*, const graph::Value*> firsts;
  for (const auto& layer : layers) {
    SetVisibility(*layer);
    BindValues(*layer, firsts);
  }
  graph::DropDeadNodes(graph);
  graph::AssignFormats(graph, options.device->precision() == Precision::kBF16);
  if (options.fuse) FuseLayers(layers, graph);
  if (options.phase == NetPhase::kTrain) PlanLayerGradients(layers, graph, options.all_gradients);
}

size_t PrepareGraph(const OwnedLayers& layers, graph::OpGraph& graph, const NetSetup& options) {
  for (const auto& layer : layers) {
    for (const auto& node : layer->state().subgraph->nodes) {
      node->context.device = options.device.get();
      node->context.may_fuse = options.fuse;
      WithinLayer(layer->state().place.origin, layer->name(), [&] {
        node->memory = options.shapes_only ? node->op->EstimateMemory(node->context)
                                           : node->op->Prepare(node->context);
      });
    }
  }
  if (options.shapes_only) return 0;
  if (options.reuse_memory) graph::PlanRecomputation(graph);
  return graph::PlanMemory(graph, options.device, options.reuse_memory);
}

}  // namespace singa
