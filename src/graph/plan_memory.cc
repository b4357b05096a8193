// Time runs through the forward pass and back: node i of n works at moments i and 3n - 1 - 2i. The
// nodes that are computed again for a backward pass all do so in the moment before it.

#include <algorithm>
#include <unordered_map>

#include "graph/arena.h"
#include "graph/passes.h"

namespace singa::graph {
namespace {

bool FitsInto(const Value& a, const Value& b) {
  return a.shape.elements() == b.shape.elements() && a.format.dtype == b.format.dtype;
}

class MemoryPlanner {
 public:
  MemoryPlanner(const OpGraph& graph, bool reuse)
      : nodes_(graph.nodes()), reuse_(reuse), end_(3 * nodes_.size()) {
    for (size_t i = 0; i < nodes_.size(); ++i) {
      for (const Node* repeated : nodes_[i]->recomputes) again_[repeated] = Back(i) - 1;
    }
    FindLastReads();
    size_t scratch_bytes = 0;
    for (size_t i = 0; i < nodes_.size(); ++i) {
      const Node& node = *nodes_[i];
      PlanOutputs(i);
      scratch_bytes = std::max(scratch_bytes, node.memory.scratch_bytes);
      saved_.push_back(AllocateResult(node.memory.saved_bytes, i));
      Extend(saved_.back(), node.runs_backward() ? Back(i) : i);
    }
    for (size_t i = nodes_.size(); i-- > 0;) {
      if (nodes_[i]->runs_backward()) PlanGradientsOf(i);
    }
    scratch_ = Allocate(scratch_bytes, 0, end_);
  }

  size_t Bind(const std::shared_ptr<Device>& device) {
    const size_t size = PackArena(allocations_);
    const Tensor arena = Tensor::Empty({static_cast<int64_t>(size)}, device, DType::kUInt8);
    const auto bytes = [&](size_t allocation, size_t count) {
      return arena.Carve(allocations_[allocation].offset, {static_cast<int64_t>(count)},
                         DType::kUInt8);
    };
    for (size_t i = 0; i < nodes_.size(); ++i) {
      Node& node = *nodes_[i];
      node.context.workspace = {bytes(scratch_, node.memory.scratch_bytes),
                                bytes(saved_[i], node.memory.saved_bytes)};
      for (Value* value : node.outputs) {
        const auto carve = [&](size_t allocation) {
          return arena.Carve(allocations_[allocation].offset, value->stored_shape(),
                             value->format.dtype, value->format.layout);
        };
        const Usage& usage = usage_.at(value);
        value->data = carve(usage.data);
        if (usage.grad) value->grad = carve(*usage.grad);
      }
      node.RefreshOperands();
    }
    return size;
  }

 private:
  struct Usage {
    size_t producer = 0;
    size_t last_forward_read = 0;
    size_t last_read = 0;
    size_t data = 0;  ///< This and the next are indices of allocations.
    std::optional<size_t> grad = {};
  };

  size_t Back(size_t i) const { return end_ - 1 - 2 * i; }

  /// Returns null for an input that is not in the arena.
  Usage* UsageOf(const Edge& edge) {
    return edge.value->kind == Value::Kind::kComputed ? &usage_.at(edge.value) : nullptr;
  }

  size_t Allocate(size_t bytes, size_t first, size_t last) {
    allocations_.push_back({bytes, {reuse_ ? first : 0, reuse_ ? last : end_}});
    return allocations_.size() - 1;
  }

  /// Returns when node i is computed again.
  std::optional<size_t> Again(size_t i) const {
    const auto found = again_.find(nodes_[i]);
    return found == again_.end() ? std::nullopt : std::optional(found->second);
  }

  /// Allocates something that the forward pass of node i writes.
  size_t AllocateResult(size_t bytes, size_t i) {
    const size_t allocation = Allocate(bytes, i, i);
    if (const auto again = Again(i)) allocations_.back().second_life = {*again, *again};
    return allocation;
  }

  size_t Extend(size_t allocation, size_t last) {
    Allocation& each = allocations_[allocation];
    Lifetime& life = each.second_life && last >= nodes_.size() ? *each.second_life : each.life;
    life.last = std::max(life.last, last);
    return allocation;
  }

  void FindLastReads() {
    for (size_t i = 0; i < nodes_.size(); ++i) {
      const Node& node = *nodes_[i];
      for (size_t k = 0; k < node.inputs.size(); ++k) {
        Usage* const usage = UsageOf(node.inputs[k]);
        if (usage == nullptr) continue;
        const bool read_back = node.runs_backward() && node.memory.ReadsInput(k);
        usage->last_forward_read = i;
        usage->last_read = std::max(usage->last_read, read_back ? Back(i) : Again(i).value_or(i));
      }
      const size_t last = node.runs_backward() && node.memory.reads_outputs ? Back(i) : i;
      for (const Value* output : node.outputs) {
        const bool lasts = output->visibility >= Value::Visibility::kResult;
        usage_[output] = {.producer = i, .last_forward_read = i, .last_read = lasts ? end_ : last};
      }
    }
  }

  /// Returns whether output 0 of node i can be in the memory of its input 0.
  bool CanReuseInput(size_t i) {
    const Node& node = *nodes_[i];
    if (!reuse_ || node.memory.output == ops::OpMemory::Output::kSeparate) return false;
    const Usage* const first = UsageOf(node.inputs[0]);
    if (first == nullptr || !FitsInto(*node.outputs[0], *node.inputs[0].value) ||
        Again(first->producer) != Again(i))
      return false;
    if (node.memory.output == ops::OpMemory::Output::kView) return true;
    for (const Edge& other : std::span(node.inputs).subspan(1)) {
      const Usage* const usage = UsageOf(other);
      if (usage != nullptr && usage->data == first->data) return false;
    }
    const Allocation& input = allocations_[first->data];
    return input.life.last == i &&
           (!input.second_life || input.second_life->last == input.second_life->first);
  }

  void PlanOutputs(size_t i) {
    const Node& node = *nodes_[i];
    for (const Value* output : node.outputs) {
      Usage& usage = usage_.at(output);
      usage.data = output == node.outputs[0] && CanReuseInput(i)
                       ? UsageOf(node.inputs[0])->data
                       : AllocateResult(output->bytes(), i);
      Extend(Extend(usage.data, usage.last_forward_read), usage.last_read);
      if (output->seeded) usage.grad = Allocate(output->bytes(), nodes_.size(), end_);
    }
  }

  /// Returns whether the gradient of input k can be in the memory of that of the node's output 0.
  bool CanReuseGradient(const Node& node, size_t k) const {
    if (!reuse_ || node.memory.grad_in_place != k || node.memory.only_adds) return false;
    const Value& output = *node.outputs[0];
    return node.inputs[k].gradient == Edge::Gradient::kOverwrites && output.has_grad &&
           output.visibility != Value::Visibility::kKept && FitsInto(*node.inputs[k].value, output);
  }

  /// Gives memory to the gradients that node i is the first to touch.
  void PlanGradientsOf(size_t i) {
    const Node& node = *nodes_[i];
    const auto needed_until = [&](const Value& value) {
      return value.visibility == Value::Visibility::kKept ? end_ : Back(usage_.at(&value).producer);
    };
    for (const Value* output : node.outputs) {
      Usage& usage = usage_.at(output);
      if (!usage.grad && node.memory.reads_output_grads)
        usage.grad = Allocate(output->bytes(), Back(i), needed_until(*output));
    }
    for (size_t k = 0; k < node.inputs.size(); ++k) {
      const Edge& edge = node.inputs[k];
      Usage* const usage = UsageOf(edge);
      if (usage == nullptr || usage->grad || (!node.memory.only_adds && !edge.wants_grad()))
        continue;
      const size_t until = needed_until(*edge.value);
      if (CanReuseGradient(node, k)) usage->grad = usage_.at(node.outputs[0]).grad;
      usage->grad =
          usage->grad ? Extend(*usage->grad, until) : Allocate(edge.value->bytes(), Back(i), until);
    }
  }

  const std::vector<Node*> nodes_;
  const bool reuse_;
  const size_t end_;
  std::unordered_map<const Node*, size_t> again_;
  std::unordered_map<const Value*, Usage> usage_;
  std::vector<Allocation> allocations_;
  std::vector<size_t> saved_;  // The allocation of each node.
  size_t scratch_ = 0;
};

}  // namespace

size_t PlanMemory(OpGraph& graph, const std::shared_ptr<Device>& device, bool reuse) {
  return MemoryPlanner(graph, reuse).Bind(device);
}

}  // namespace singa::graph
