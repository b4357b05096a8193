// Carries what the net knows of its layers into the graph of ops, and the passes' results back.

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "graph/packing.h"
#include "graph/passes.h"
#include "net/input/input_layer.h"
#include "net/param_store.h"
#include "net/passes/passes.h"
#include "ops/sequence/decode_state.h"

namespace singa {
namespace {

using Visibility = graph::Value::Visibility;

/// Returns the net's only input if the net is to be packed where it can be, and otherwise null.
InputLayer* FindInputToPack(const OwnedLayers& layers, const NetSetup& options) {
  const auto reads = [](const auto& layer) { return layer->role() == LayerRole::kData; };
  auto* const input = dynamic_cast<InputLayer*>(layers.front().get());
  const bool allowed = options.pack && !options.shapes_only && !options.partitioning &&
                       std::ranges::count_if(layers, reads) == 1;
  return allowed && input != nullptr && input->WantsPacking() ? input : nullptr;
}

void SetVisibility(const Layer& layer, bool packs) {
  const LayerState& state = layer.state();
  const NetSetup& options = state.context->options;
  Visibility visibility = layer.dstlayers().empty() ? Visibility::kResult : Visibility::kOutput;
  if (std::ranges::count(options.keep, layer.name()) > 0) {
    visibility = Visibility::kKept;
  } else if (visibility == Visibility::kResult && options.omits_results &&
             (options.phase == NetPhase::kTrain || packs) && layer.role() == LayerRole::kLoss) {
    visibility = Visibility::kInner;
  }
  for (graph::Value* output : state.subgraph->outputs) output->visibility = visibility;
  if (state.part.only_labels) state.output(0).visibility = Visibility::kInner;
}

/// `firsts` has the first value of each owner.
void BindValues(const Layer& layer, std::map<const Param*, const graph::Value*>& firsts) {
  const NetSetup& options = layer.state().context->options;
  for (const auto& [param, value] : layer.state().param_uses) {
    value->data = param->data();
    value->grad = param->grad();
    value->format.layout = param->owner().spec().layout;
    if (value->data.defined()) value->format.dtype = value->data.dtype();
    value->learnable = param->trainable();
    if (!options.shapes_only && param->shape() == param->owner().shape()) {
      value->int8 = options.params->Int8Of(param->owner());
      value->rounded = options.params->RoundedOf(param->owner());
    }
    if (options.params->window() != nullptr && options.params->shards()->Has(param->owner()))
      value->shard_unit = static_cast<int>(options.params->shards()->UnitOf(param->owner()));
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

/// A table's gradient is zero outside the rows that were looked up, as long as nothing else writes
/// it: no other layer, no other worker, and no code of a user's.
void TrackUsedRows(const OwnedLayers& layers, const NetSetup& options) {
  if (!options.omits_results || options.shapes_only || options.device->asynchronous() ||
      options.share.workers * options.share.groups > 1)
    return;
  std::map<const Param*, int> uses;
  for (const auto& layer : layers) {
    for (const Param* param : layer->GetParams()) ++uses[&param->owner()];
  }
  for (const auto& layer : layers) {
    for (const auto& [param, value] : layer->state().param_uses) {
      if (!param->trainable() || uses.at(&param->owner()) > 1 || value->readers.size() != 1)
        continue;
      const graph::Node& reader = *value->readers.front();
      if (reader.op->GathersRows(std::ranges::find(reader.inputs, value, &graph::Edge::value) -
                                 reader.inputs.begin()))
        value->used_rows = &options.params->TrackRows(*param);
    }
  }
}

void PlanLayerGradients(const OwnedLayers& layers, graph::OpGraph& graph, const NetSetup& options) {
  const auto lists = [](const std::vector<std::string>& names, const Layer& layer) {
    return std::ranges::count(names, layer.name()) > 0;
  };
  for (const auto& layer : layers) {
    const bool wanted = lists(options.input_gradients, *layer);
    const bool given = lists(options.output_gradients, *layer);
    Require(!given || layer->role() == LayerRole::kNeuron,
            "layer \"{}\" is an input, a loss or a metric, so it takes no gradient", layer->name());
    if (given) layer->state().output(0).seeded = true;
    if (!wanted && (layer->role() != LayerRole::kData || !options.all_gradients)) continue;
    for (graph::Value* output : layer->state().subgraph->outputs) {
      output->learnable = !output->is_compact();
      if (!wanted || layer->role() == LayerRole::kData) break;  // Labels take no gradient.
    }
  }
  graph::PlanGradients(graph, options.all_gradients);
  std::set<const Param*> finished;
  for (const auto& layer : layers) {
    LayerState& state = layer->state();
    Require(!lists(options.input_gradients, *layer) ||
                (layer->num_outputs() > 0 && state.output(0).has_grad),
            "no gradient reaches layer \"{}\"; that takes a loss or output_gradients after it",
            layer->name());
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
  InputLayer* const input = FindInputToPack(layers, options);
  for (const auto& layer : layers) {
    SetVisibility(*layer, input != nullptr);
    BindValues(*layer, firsts);
  }
  graph::DropDeadNodes(graph);
  const bool packed = input != nullptr && graph::TryPacking(graph, input->OutputsToPack());
  if (!packed && options.decode_state) options.decode_state->scores.reset();
  graph::AssignFormats(graph, *options.device);
  if (options.fuse) FuseLayers(layers, graph);
  if (packed) input->Pack(graph);
  if (options.phase != NetPhase::kTrain) return;
  TrackUsedRows(layers, options);
  PlanLayerGradients(layers, graph, options);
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
