#include "graph/packing.h"

#include <algorithm>
#include <set>

namespace singa::graph {
namespace {

/// The values and nodes that depend on the tokens.
struct Dependents {
  std::set<const Value*> values;
  std::vector<Node*> nodes = {};

  Dependents(const OpGraph& graph, const PackedInputs& inputs)
      : values(inputs.tokens.begin(), inputs.tokens.end()) {
    for (Node* node : graph.nodes()) {
      if (std::ranges::none_of(node->inputs,
                               [&](const Edge& edge) { return values.contains(edge.value); }))
        continue;
      nodes.push_back(node);
      if (!node->op->traits().ends_packing)
        values.insert(node->outputs.begin(), node->outputs.end());
    }
  }
};

bool IsHidden(const Value* value) { return value->visibility <= Value::Visibility::kOutput; }

/// What it reads besides packed values must be the same for every token.
bool CanPack(const Node& node, const Dependents& packed, const PackedInputs& inputs) {
  const Shape& batch = inputs.tokens.front()->shape;
  const ops::OpTraits traits = node.op->traits();
  const auto fits = [&](const Edge& edge) {
    const Value& value = *edge.value;
    if (packed.values.contains(&value))
      return !traits.strided || value.shape.rank() == node.outputs[0]->shape.rank();
    if (std::ranges::count(inputs.lengths, &value) > 0) return !traits.strided;
    return value.kind != Value::Kind::kComputed && (!traits.strided || value.shape.rank() <= 1);
  };
  const auto has_tokens = [&](const Value* output) {
    const Shape& shape = output->shape;
    return IsHidden(output) && shape.rank() == 3 && shape[0] == batch[0] && shape[1] == batch[1];
  };
  // The ids themselves, as a later input, would mark padding.
  const bool masks = node.inputs.size() > 1 && packed.values.contains(node.inputs.back().value) &&
                     node.inputs.back().value->shape.rank() < 3;
  return traits.packs && !masks && std::ranges::all_of(node.inputs, fits) &&
         (traits.ends_packing ? !inputs.lengths.empty()
                              : std::ranges::all_of(node.outputs, has_tokens));
}

bool ReadsScores(const Node& node) {
  return node.inputs[0].value->shape.rank() == 3 &&
         node.op->ForPackedScores(node.context, std::nullopt) != nullptr;
}

/// It also takes over the linear map that makes the scores, if nothing else reads them.
void ReadOnlyWantedScores(Node& reader) {
  Value& scores = *reader.inputs[0].value;
  Node& head = *scores.producer;
  const std::optional<ops::WeightOrder> order =
      scores.readers.size() == 1 ? head.op->AsLinear() : std::nullopt;
  reader.op = reader.op->ForPackedScores(reader.context, order);
  if (!order) return;
  Connect(reader, *head.inputs[0].value, 0);
  for (const Edge& edge : std::span(head.inputs).subspan(1)) Connect(reader, *edge.value);
  reader.RefreshOperands();
  Disconnect(head);
  scores.producer = nullptr;
  std::erase_if(head.subgraph->nodes, [&](const auto& node) { return node.get() == &head; });
}

}  // namespace

bool TryPacking(OpGraph& graph, const PackedInputs& inputs) {
  const Dependents packed(graph, inputs);
  const bool scores_tokens = inputs.lengths.empty();
  std::vector<Node*> readers;
  for (Node* node : packed.nodes) {
    if (scores_tokens && ReadsScores(*node)) {
      readers.push_back(node);
    } else if (!CanPack(*node, packed, inputs)) {
      return false;
    }
  }
  std::ranges::for_each(readers, [](Node* reader) { ReadOnlyWantedScores(*reader); });
  return !scores_tokens || !readers.empty();
}

bool DrawsForTokens(const OpGraph& graph, const PackedInputs& inputs) {
  return std::ranges::any_of(Dependents(graph, inputs).nodes, [](const Node* node) {
    return node->op->traits().effect == ops::OpTraits::Effect::kVaries;
  });
}

PackedGraph::PackedGraph(const OpGraph& graph, const PackedInputs& inputs, int64_t capacity,
                         const ops::Packing& packing)
    : nodes_(Dependents(graph, inputs).nodes) {
  for (Value* tokens : inputs.tokens) {
    if (tokens->producer != nullptr) {
      nodes_.push_back(tokens->producer);
    } else {
      values_.push_back({tokens});
    }
  }
  for (Node* node : nodes_) {
    node->context.packing = &packing;
    if (node->op->traits().ends_packing) continue;
    for (Value* output : node->outputs) values_.push_back({output});
  }
  for (const Memory& memory : values_) memory.value->packed_tokens = capacity;
  for (Node* node : nodes_) node->RefreshOperands();
}

void PackedGraph::Resize(int64_t tokens) {
  if (std::exchange(tokens_, tokens) == tokens) return;
  for (auto& [value, data, grad] : values_) {
    if (!data.defined()) std::tie(data, grad) = std::pair(value->data, value->grad);
    value->packed_tokens = tokens;
    value->data = data.Carve(0, value->stored_shape(), data.dtype());
    if (grad.defined()) value->grad = grad.Carve(0, value->stored_shape(), grad.dtype());
  }
  for (Node* node : nodes_) node->RefreshOperands();
}

}  // namespace singa::graph
