#include "net/input/frozen_cache.h"

#include <algorithm>
#include <set>

#include "core/ceil_divide.h"
#include "net/input/input_layer.h"

namespace singa {

std::unique_ptr<FrozenCache> FrozenCache::Make(const graph::OpGraph& graph,
                                               std::span<Layer* const> layers, InputLayer& input,
                                               size_t most_bytes) {
  constexpr double kLeastFlopsPerValue = 1000;
  const data::Dataset::Info& info = input.dataset()->info();
  // Code may make a sample anew each time, and a text's labels decide what is computed.
  if (info.variants > 1 || info.generated || info.tokens > 0) return nullptr;
  std::vector<graph::Value*> samples = input.state().subgraph->outputs;
  if (input.has_labels()) samples.erase(samples.begin() + InputLayer::kLabels);
  std::set<const graph::Subgraph*> eligible = {input.state().subgraph};
  for (const Layer* layer : layers) {
    if (BuiltinKindOf(layer->ToProto()).feeds_back) return nullptr;
    if (layer->role() == LayerRole::kNeuron && !layer->state().opaque &&
        !layer->state().mixes_samples)
      eligible.insert(layer->state().subgraph);
  }
  graph::FrozenNodes nodes = graph::FindFrozenNodes(
      graph, samples,
      [&](const graph::Subgraph& subgraph) { return eligible.contains(&subgraph); });

  const int64_t rows = input.shape()[0];
  int64_t values = 0;
  for (const graph::Value* result : nodes.results) {
    if (result->packed_tokens > 0 || result->shape.rank() == 0 || result->shape[0] != rows)
      return nullptr;
    values += result->shape.elements();
  }
  double flops = 0;
  for (const graph::Node* node : nodes.replaced) flops += node->op->flops(node->context);
  if (values == 0 || flops < kLeastFlopsPerValue * static_cast<double>(values) ||
      CeilDivide(info.size, rows) * values * sizeof(float) > most_bytes)
    return nullptr;
  return std::make_unique<FrozenCache>(input, std::move(nodes));
}

FrozenCache::FrozenCache(InputLayer& input, graph::FrozenNodes nodes)
    : input_(input), rows_(input.shape()[0]), nodes_(std::move(nodes.needed)) {
  for (graph::Node* node : nodes.replaced) {
    node->cached = true;
    node->cached_outputs.resize(node->outputs.size());
  }
  const int64_t chunks = CeilDivide(input.dataset()->info().size, rows_);
  for (graph::Value* value : nodes.results) {
    graph::Node& producer = *value->producer;
    results_.push_back({value, value->shape.Sample().elements(),
                        Tensor::Empty(value->shape, input.state().context->options.device),
                        std::vector<float>(value->shape.elements()),
                        std::vector<std::vector<float>>(chunks)});
    producer.cached_outputs[std::ranges::find(producer.outputs, value) - producer.outputs.begin()] =
        results_.back().resident;
  }
  input.SkipSamples();
}

void FrozenCache::Compute(int64_t chunk) {
  input_.LoadStored(chunk * rows_);
  for (graph::Node* node : nodes_) {
    node->op->Forward(node->context);
    for (Result& result : results_) {
      if (result.value->producer == node) result.chunks[chunk] = result.value->data.ToVector();
    }
  }
}

void FrozenCache::Load(const BatchPosition& position) {
  input_.Load(position);
  bool computed = false;
  for (const int64_t index : input_.resident_indices()) {
    if (!results_.front().chunks[index / rows_].empty()) continue;
    Compute(index / rows_);
    computed = true;
  }
  if (computed) {  // That has replaced the resident fields.
    input_.DropBatch();
    input_.Load(position);
  }
  for (Result& result : results_) {
    auto next = result.batch.begin();
    for (const int64_t index : input_.resident_indices()) {
      next = std::copy_n(result.chunks[index / rows_].begin() + index % rows_ * result.width,
                         result.width, next);
    }
    result.resident.Upload(std::as_bytes(std::span(result.batch)));
  }
}

}  // namespace singa
