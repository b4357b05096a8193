#include "graph/op_graph.h"

#include <algorithm>

namespace singa::graph {
namespace {

void RemoveReader(Value& value, const Node& node) {
  value.readers.erase(std::ranges::find(value.readers, &node));
}

ops::Operand OperandOf(const Value& value) {
  return {.shape = value.stored_shape(),
          .format = value.format,
          .data = value.data,
          .grad = value.grad,
          .used_rows = value.used_rows,
          .int8 = value.int8,
          .rounded = value.rounded};
}

}  // namespace

void Node::RefreshOperands() {
  operands.clear();
  for (const Edge& edge : inputs) {
    ops::Operand& operand = operands.emplace_back(OperandOf(*edge.value));
    operand.wants_grad = edge.wants_grad();
    // A parameter's is decided in each pass, and an op must be ready to add.
    const bool overwrites =
        edge.gradient == Edge::Gradient::kOverwrites && edge.value->kind == Value::Kind::kComputed;
    operand.write = overwrites ? Write::kOverwrite : Write::kAdd;
  }
  for (const Value* output : outputs) operands.push_back(OperandOf(*output));
  context.inputs = std::span(operands).first(inputs.size());
  context.outputs = std::span(operands).last(outputs.size());
}

std::vector<Node*> OpGraph::nodes() const {
  std::vector<Node*> all;
  for (const Subgraph* subgraph : order_) {
    for (const auto& node : subgraph->nodes) all.push_back(node.get());
  }
  return all;
}

Node& AddNode(Subgraph& subgraph, std::shared_ptr<ops::Op> op, std::span<Value* const> inputs,
              std::span<Value* const> outputs) {
  Node& node = *subgraph.nodes.emplace_back(std::make_unique<Node>(Node{std::move(op), &subgraph}));
  for (Value* input : inputs) Connect(node, *input);
  node.outputs.assign(outputs.begin(), outputs.end());
  for (Value* output : outputs) output->producer = &node;
  node.RefreshOperands();
  return node;
}

void Connect(Node& node, Value& value, std::optional<size_t> input) {
  if (input) RemoveReader(*node.inputs[*input].value, node);
  (input ? node.inputs[*input] : node.inputs.emplace_back()).value = &value;
  value.readers.push_back(&node);
}

void Disconnect(Node& node) {
  for (const Edge& edge : node.inputs) RemoveReader(*edge.value, node);
}

}  // namespace singa::graph
