#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <tuple>

#include "graph/passes.h"
#include "ops/elementwise/copy.h"
#include "ops/elementwise/widen.h"

namespace singa::graph {
namespace {

bool IsComputed(const Edge& edge) { return edge.value->kind == Value::Kind::kComputed; }

/// Finds the nodes that work in float32 because a result, or what a loss compares with a target,
/// depends on them. That goes back to the last node that multiplies.
std::set<const Node*> FindExactNodes(const OpGraph& graph) {
  std::set<const Node*> exact;
  std::set<const Value*> read_exactly;
  const std::vector<Node*> nodes = graph.nodes();
  for (const Node* node : std::views::reverse(nodes)) {
    const Subgraph& subgraph = *node->subgraph;
    const bool follows_inputs = !node->op->traits().mixed_dtype;
    const bool needed = std::ranges::any_of(node->outputs, [&](const Value* output) {
      const bool result =
          output->visibility > Value::Visibility::kOutput && output->readers.empty();
      return result || read_exactly.contains(output);
    });
    if (needed || subgraph.needs_exact_inputs || (!subgraph.neuron && follows_inputs))
      exact.insert(node);
    if (subgraph.needs_exact_inputs || (needed && follows_inputs)) {
      for (const Edge& edge : node->inputs) read_exactly.insert(edge.value);
    }
  }
  return exact;
}

Layout LayoutOfInputs(const Node& node) {
  std::optional<Layout> first;
  for (const Edge& edge : node.inputs | std::views::filter(IsComputed)) {
    if (ops::LayoutMatters(edge.value->shape)) return edge.value->format.layout;
    if (!first) first = edge.value->format.layout;
  }
  return first.value_or(Layout::kRowMajor);
}

/// Padding, labels and the like do not count, as the op takes them in float32 whatever its own
/// type. Nor does an embedding, which would otherwise keep a whole residual stream in float32.
DType DTypeOfInputs(const Node& node) {
  bool narrow = false;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const ops::Format offered = node.inputs[i].value->format;
    const ops::Format own{offered.layout, DType::kBFloat16};
    if (!IsComputed(node.inputs[i]) || node.op->InputFormat(i, own, own) != own) continue;
    const Node* const producer = node.inputs[i].value->producer;
    if (producer != nullptr && producer->op->traits().may_be_rounded) continue;
    if (offered.dtype != DType::kBFloat16) return DType::kFloat32;
    narrow = true;
  }
  return narrow ? DType::kBFloat16 : DType::kFloat32;
}

class FormatAssigner {
 public:
  FormatAssigner(OpGraph& graph, const Device& device)
      : graph_(graph),
        device_(device),
        bfloat16_(device.keeps_bfloat16()),
        exact_(bfloat16_ ? FindExactNodes(graph) : std::set<const Node*>()) {}

  void Run() {
    for (Subgraph* subgraph : graph_.order()) {
      for (std::unique_ptr<Node>& node : std::exchange(subgraph->nodes, {})) {
        Assign(*node);
        subgraph->nodes.push_back(std::move(node));
      }
    }
  }

 private:
  void Assign(Node& node) {
    const ops::OpTraits traits = node.op->traits();
    ops::Format own{traits.layout.value_or(LayoutOfInputs(node))};
    if (bfloat16_ && (traits.pins_dtype || !exact_.contains(&node)))
      own.dtype = traits.mixed_dtype.value_or(DTypeOfInputs(node));
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const bool as_it_is = traits.strided && !IsComputed(node.inputs[i]);
      if (Value& stored = *node.inputs[i].value; stored.is_compact()) {
        const bool in_order =
            stored.format.layout == Layout::kRowMajor || !ops::LayoutMatters(stored.shape);
        if (in_order && node.op->TakesAsStored(i, stored.format.dtype, own, device_)) continue;
        Connect(node, Widened(stored, *node.subgraph), i);
      }
      if (as_it_is) continue;
      Value& input = *node.inputs[i].value;
      const ops::Format wanted = node.op->InputFormat(i, input.format, own);
      const bool moves = wanted.layout != input.format.layout && ops::LayoutMatters(input.shape);
      if (moves || wanted.dtype != input.format.dtype)
        Connect(node, Converted(input, wanted, *node.subgraph), i);
    }
    for (Value* output : node.outputs) output->format = own;
    node.RefreshOperands();
  }

  /// Each reader gets floats of its own, so that they need to last only while it runs.
  Value& Widened(Value& stored, Subgraph& reader) {
    Value& floats = graph_.NewValue(stored.shape);
    floats.format.layout = stored.format.layout;
    floats.original = &stored;
    AddNode(reader, ops::MakeWidenOp(), std::array{&stored}, std::array{&floats});
    return floats;
  }

  /// The copy of an earlier subgraph's output is made at the end of that, for all its readers.
  Value& Converted(Value& value, ops::Format format, Subgraph& reader) {
    Subgraph& home = value.producer != nullptr ? *value.producer->subgraph : reader;
    const bool for_readers = &home != &reader;
    if (!ops::LayoutMatters(value.shape)) format.layout = value.format.layout;
    Value*& copy = copies_[{&value, &home, for_readers, format.layout, format.dtype}];
    if (copy != nullptr) return *copy;
    copy = &graph_.NewValue(value.shape);
    copy->format = format;
    copy->original =
        value.producer != nullptr && value.producer->widens() ? value.original : &value;
    AddNode(home, ops::MakeCopyOp(), std::array{&value}, std::array{copy}).for_readers =
        for_readers;
    return *copy;
  }

  OpGraph& graph_;
  const Device& device_;
  const bool bfloat16_;
  const std::set<const Node*> exact_;
  std::map<std::tuple<const Value*, const Subgraph*, bool, Layout, DType>, Value*> copies_;
};

}  // namespace

void AssignFormats(OpGraph& graph, const Device& device) { FormatAssigner(graph, device).Run(); }

}  // namespace singa::graph
