// Time runs through the forward pass and back: layer i of n works at moments i and 3n - 1 - 2i.
// The layers that are computed again for a backward pass all do so in the moment before it.

#include <algorithm>
#include <map>

#include "net/arena.h"
#include "net/passes/passes.h"

namespace singa {
namespace {

size_t BytesOf(const Value& value) { return value.shape.elements() * SizeOf(value.dtype); }

bool HasMemory(const Node& node, const Value& output) {
  return !output.omitted && (&output != node.outputs.data() || !node.part.only_labels);
}

class Planner {
 public:
  Planner(const Graph& graph, bool share) : graph_(graph), share_(share), end_(3 * graph.size()) {
    for (size_t i = 0; i < graph_.size(); ++i) {
      for (const Layer* layer : node(i).recomputes) again_[layer] = Back(i) - 1;
    }
    FindLastReads();
    size_t scratch_bytes = 0;
    for (size_t i = 0; i < graph_.size(); ++i) {
      PlanOutputs(i);
      scratch_bytes = std::max(scratch_bytes, node(i).memory.scratch_bytes);
      saved_.push_back(AllocateResult(node(i).memory.saved_bytes, i));
      Extend(saved_.back(), node(i).runs_backward ? Back(i) : i);
    }
    for (size_t i = graph_.size(); i-- > 0;) {
      if (node(i).runs_backward) PlanGradientsOf(i);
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
    for (size_t i = 0; i < graph_.size(); ++i) {
      Node& each = node(i);
      each.workspace = {bytes(scratch_, each.memory.scratch_bytes),
                        bytes(saved_[i], each.memory.saved_bytes)};
      for (Value& value : each.outputs) {
        const auto carve = [&](size_t allocation) {
          return arena.Carve(allocations_[allocation].offset, value.shape, value.dtype,
                             each.layout);
        };
        if (!HasMemory(each, value)) continue;
        const Usage& usage = usage_.at(&value);
        value.data = carve(usage.data);
        if (usage.grad) value.grad = carve(*usage.grad);
      }
    }
    return size;
  }

 private:
  struct Usage {
    size_t producer = 0;
    size_t last_forward_read = 0;
    size_t last_read = 0;
    size_t data = 0;  ///< Indices of allocations.
    std::optional<size_t> grad;
  };

  Node& node(size_t i) const { return graph_[i]->node(); }
  size_t Back(size_t i) const { return end_ - 1 - 2 * i; }

  size_t Allocate(size_t bytes, size_t first, size_t last) {
    allocations_.push_back({bytes, {share_ ? first : 0, share_ ? last : end_}});
    return allocations_.size() - 1;
  }

  /// When layer i is computed again.
  std::optional<size_t> Again(size_t i) const {
    const auto found = again_.find(graph_[i].get());
    return found == again_.end() ? std::nullopt : std::optional(found->second);
  }

  /// For what the forward pass of layer i writes.
  size_t AllocateResult(size_t bytes, size_t i) {
    const size_t allocation = Allocate(bytes, i, i);
    if (const auto again = Again(i)) allocations_.back().second_life = {*again, *again};
    return allocation;
  }

  size_t Extend(size_t allocation, size_t last) {
    Allocation& each = allocations_[allocation];
    Lifetime& life = each.second_life && last >= graph_.size() ? *each.second_life : each.life;
    life.last = std::max(life.last, last);
    return allocation;
  }

  void FindLastReads() {
    for (size_t i = 0; i < graph_.size(); ++i) {
      const Node& each = node(i);
      for (size_t k = 0; k < each.edges.size(); ++k) {
        Usage& usage = usage_.at(&each.input(k));
        const bool read_back = each.runs_backward && k < each.memory.backward_inputs;
        usage.last_forward_read = i;
        usage.last_read = std::max(usage.last_read, read_back ? Back(i) : Again(i).value_or(i));
      }
      size_t last = each.runs_backward && each.memory.backward_outputs ? Back(i) : i;
      if (each.kept || each.destinations.empty()) last = end_;
      for (const Value& output : each.outputs)
        usage_[&output] = {.producer = i, .last_forward_read = i, .last_read = last};
    }
  }

  /// Whether output 0 of layer i can be in the memory of its input 0.
  bool CanReuseInput(size_t i) const {
    const Node& each = node(i);
    if (!share_ || each.memory.output == MemoryUse::Output::kSeparate ||
        BytesOf(each.input(0)) != BytesOf(each.outputs[0]) ||
        Again(usage_.at(&each.input(0)).producer) != Again(i)) {
      return false;
    }
    if (each.memory.output == MemoryUse::Output::kView) return true;
    const size_t allocation = usage_.at(&each.input(0)).data;
    for (size_t k = 1; k < each.edges.size(); ++k) {
      if (usage_.at(&each.input(k)).data == allocation) return false;
    }
    const Allocation& input = allocations_[allocation];
    return input.life.last == i &&
           (!input.second_life || input.second_life->last == input.second_life->first);
  }

  void PlanOutputs(size_t i) {
    const Node& each = node(i);
    for (const Value& output : each.outputs) {
      Usage& usage = usage_.at(&output);
      if (!HasMemory(each, output)) continue;
      usage.data = &output == each.outputs.data() && CanReuseInput(i)
                       ? usage_.at(&each.input(0)).data
                       : AllocateResult(BytesOf(output), i);
      Extend(Extend(usage.data, usage.last_forward_read), usage.last_read);
    }
  }

  /// Whether the gradient of input k of layer i can be in the memory of that of its output 0.
  bool CanReuseGradient(size_t i, size_t k) const {
    const Node& each = node(i);
    if (!share_ || each.kept || each.memory.grad_in_place != k || !each.memory.obeys_sinks ||
        !each.outputs[0].has_grad || BytesOf(each.input(k)) != BytesOf(each.outputs[0])) {
      return false;
    }
    for (size_t other = 0; other < each.edges.size(); ++other) {
      if (other != k && &each.input(other) == &each.input(k)) return false;
    }
    return true;
  }

  /// Gives memory to the gradients that layer i is the first to touch.
  void PlanGradientsOf(size_t i) {
    const Node& each = node(i);
    const auto needed_until = [&](const Usage& usage) {
      return node(usage.producer).kept ? end_ : Back(usage.producer);
    };
    for (const Value& output : each.outputs) {
      Usage& usage = usage_.at(&output);
      if (!usage.grad && each.role == LayerRole::kNeuron) {
        usage.grad = Allocate(BytesOf(output), Back(i), needed_until(usage));
      }
    }
    for (size_t k = 0; k < each.edges.size(); ++k) {
      Usage& usage = usage_.at(&each.input(k));
      if (usage.grad || (each.memory.obeys_sinks && !each.edges[k].wants_grad)) continue;
      const std::optional<size_t> reused =
          CanReuseGradient(i, k) ? usage_.at(each.outputs.data()).grad : std::nullopt;
      usage.grad = reused ? Extend(*reused, needed_until(usage))
                          : Allocate(BytesOf(each.input(k)), Back(i), needed_until(usage));
    }
  }

  const Graph& graph_;
  const bool share_;
  const size_t end_;
  std::map<const Layer*, size_t> again_;
  std::map<const Value*, Usage> usage_;
  std::vector<Allocation> allocations_;
  std::vector<size_t> saved_;  // The allocation of each layer.
  size_t scratch_ = 0;
};

}  // namespace

size_t PlanMemory(const Graph& graph, const NetSetup& options) {
  return Planner(graph, options.reuse_memory).Bind(options.device);
}

}  // namespace singa
