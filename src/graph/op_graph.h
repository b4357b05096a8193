#pragma once

// A static graph of ops. A net's layers add its nodes, and the passes of graph/passes.h complete
// it.

#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "ops/op.h"

namespace singa::graph {

struct Node;
struct Subgraph;

/// A tensor of the graph, with its gradient.
struct Value {
  enum class Kind : uint8_t {
    kComputed,   ///< A node writes it in each pass, and it lies in the arena.
    kParameter,  ///< Its gradient adds up over the batches of a step.
    kFixed,      ///< A constant, or other memory that the net owns.
  };
  enum class Visibility : uint8_t {
    kInner,   ///< Only nodes read it, so it may be dropped or fused away.
    kOutput,  ///< Of its subgraph.
    kResult,  ///< An output whose data outlasts the step.
    kKept,    ///< An output whose data and gradient outlast the step.
  };

  Shape shape;
  Kind kind = Kind::kComputed;
  Visibility visibility = Visibility::kInner;
  ops::Format format = {};
  Node* producer = nullptr;
  std::vector<Node*> readers = {};  ///< A node is here once for each input that it is.
  /// What it is a copy of in another format. For a parameter, the first that shares its memory.
  const Value* original = nullptr;
  bool learnable = false;  ///< It depends on something whose gradient is wanted.
  bool has_grad = false;   ///< A gradient from a loss reaches it.
  bool seeded = false;  ///< Its gradient is first written from outside, before the backward pass.
  Tensor data = {}, grad = {};
  ops::UsedRows* used_rows = nullptr;     ///< As in ops::Operand.
  ops::Int8Weight* int8 = nullptr;        ///< As in ops::Operand.
  ops::RoundedWeight* rounded = nullptr;  ///< As in ops::Operand.
  int shard_unit = -1;  ///< For a parameter that workers gather before its use, as which unit.
  /// If it is packed, how many tokens it has: the most until it has memory. Otherwise 0.
  int64_t packed_tokens = 0;

  /// The shape of its memory.
  Shape stored_shape() const {
    return packed_tokens > 0 ? shape.Sample().Sample().Batch(packed_tokens).Batch(1) : shape;
  }
  size_t bytes() const { return stored_shape().elements() * SizeOf(format.dtype); }
  /// Returns whether it lies outside the arena in another type than float32.
  bool is_compact() const { return kind != Kind::kComputed && format.dtype != DType::kFloat32; }
  /// Returns whether it is `other`, or a copy of that in another format.
  bool StandsFor(const Value& other) const { return this == &other || original == &other; }
};

/// One input of a node.
struct Edge {
  /// What the node does to the input's gradient.
  enum class Gradient : uint8_t {
    kNone,
    kAdds,
    kOverwrites,
    kClearsAndAdds,  ///< It is the first to write it, but cannot be told to overwrite.
  };

  Value* value = nullptr;
  Gradient gradient = Gradient::kNone;

  bool wants_grad() const { return gradient != Gradient::kNone; }
};

struct Node {
  std::shared_ptr<ops::Op> op;
  Subgraph* subgraph = nullptr;
  std::vector<Edge> inputs = {};
  std::vector<Value*> outputs = {};
  /// It copies one of its subgraph's outputs into the format that a later subgraph needs.
  bool for_readers = false;
  /// The nodes whose forward passes run again before its backward pass.
  std::vector<Node*> recomputes = {};
  /// Whether it is left out of the forward pass, as a FrozenCache has what others read of it.
  bool cached = false;
  /// Then these are copied into its outputs. One is undefined for an output that is not needed.
  std::vector<Tensor> cached_outputs = {};
  ops::OpMemory memory = {};
  std::vector<ops::Operand> operands = {};  ///< What `context` shows of the inputs and outputs.
  ops::OpContext context = {};

  bool runs_backward() const { return context.backward; }
  /// Returns whether it makes floats of a compact value, for one reader.
  bool widens() const {
    return !outputs.empty() && inputs.size() == 1 && inputs[0].value->is_compact() &&
           outputs[0]->original == inputs[0].value;
  }
  /// Brings the operands up to date with the values and the edges.
  void RefreshOperands();
};

/// The consecutive nodes of one layer.
struct Subgraph {
  std::vector<std::unique_ptr<Node>> nodes = {};
  std::vector<Value*> outputs = {};
  std::vector<const Subgraph*> fused = {};  ///< Those that it has taken over, in order.
  /// False for data, losses, metrics and bridges, which are neither rounded nor recomputed.
  bool neuron = true;
  /// Whether it compares its inputs with targets, for which bfloat16 has too few digits.
  bool needs_exact_inputs = false;
  /// Subgraphs with one number drop their inner results, and compute them again for the backward
  /// pass.
  std::optional<size_t> segment = {};
};

class OpGraph {
 public:
  /// It belongs to the graph, but runs only once it is appended.
  Subgraph& NewSubgraph() { return subgraphs_.emplace_back(); }
  void Append(Subgraph& subgraph) { order_.push_back(&subgraph); }
  Value& NewValue(const Shape& shape, Value::Kind kind = Value::Kind::kComputed) {
    return values_.emplace_back(Value{shape, kind});
  }

  /// In the order in which they run.
  std::vector<Subgraph*>& order() { return order_; }
  std::vector<Node*> nodes() const;

 private:
  std::deque<Value> values_;
  std::deque<Subgraph> subgraphs_;
  std::vector<Subgraph*> order_;
};

/// Adds a node to the end of a subgraph, and connects it.
Node& AddNode(Subgraph& subgraph, std::shared_ptr<ops::Op> op, std::span<Value* const> inputs,
              std::span<Value* const> outputs);

/// Makes a node read `value` as one more input, or in the place of that one.
void Connect(Node& node, Value& value, std::optional<size_t> input = {});
/// Takes the node off the readers of its inputs.
void Disconnect(Node& node);

}  // namespace singa::graph
