#include "onnx/net_exporter.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "core/text.h"
#include "net/layer_state.h"

namespace singa::onnx {
namespace {

std::set<const graph::Node*> FindNeededNodes(const graph::Value& result) {
  std::set<const graph::Node*> needed;
  for (std::vector pending = {&result}; !pending.empty();) {
    const graph::Node* const node = pending.back()->producer;
    pending.pop_back();
    if (node == nullptr || !needed.insert(node).second) continue;
    for (const graph::Edge& edge : node->inputs) pending.push_back(edge.value);
  }
  return needed;
}

/// Returns whether all the rows of both tensors are the same.
bool RepeatsOneRow(const Constant& few, const Constant& more) {
  const size_t width = more.size() - few.size();
  bool same = few.shape.size() == more.shape.size() && more.size() > few.size() &&
              !few.shape.empty() && few.shape[0] * width == few.reals.size();
  for (size_t i = 0; same && i < more.size(); ++i)
    same = more.reals[i] == few.reals[i % width] && more.reals[i] == few.reals[i % few.size()];
  return same;
}

}  // namespace

std::string NetExporter::Export(const NeuralNet& net, const Layer& result,
                                const WriteInput& write_input) {
  const std::set<const graph::Node*> needed = FindNeededNodes(result.state().output(0));
  Names refused;
  for (const Layer* layer : net.layers()) {
    const LayerState& state = layer->state();
    BeginLayer(layer->name());
    for (const auto& [param, value] : state.param_uses) params_[value] = param.get();
    for (size_t i = 0; layer->role() == LayerRole::kData && i < layer->num_outputs(); ++i) {
      const graph::Value& value = state.output(i);
      const auto is_needed = [&](const graph::Node* reader) { return needed.contains(reader); };
      if (layer != &result && std::ranges::none_of(value.readers, is_needed)) continue;
      names_[&value] = write_input(*layer, i);
    }
    bool whole = true;
    for (const auto& node : state.subgraph->nodes) {
      if (needed.contains(node.get()) && !names_.contains(node->outputs[0]))
        whole = ExportNode(*node) && whole;
    }
    if (!whole) refused.push_back(fmt::format("\"{}\" ({})", layer->name(), layer->type()));
  }
  Require(refused.empty(),
          "ONNX has no operator for the layer{} {}; a layer of your own exports if it overrides "
          "Define",
          refused.size() > 1 ? "s" : "", ListSome(refused, refused.size()));
  return names_.at(&result.state().output(0));
}

bool NetExporter::ExportNode(const graph::Node& node) {
  node_ = &node;
  Names outputs = node.op->Export(*this);
  const bool exported = !outputs.empty();
  outputs.resize(node.outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) names_[node.outputs[i]] = outputs[i];
  return exported;
}

std::string NetExporter::Input(size_t index) {
  const graph::Value* const value = node_->inputs[index].value;
  if (const auto known = names_.find(value); known != names_.end()) return known->second;
  const auto param = params_.find(value);
  if (param == params_.end()) return Hold(ValuesOf(index));
  // The layers that share a parameter share its tensor.
  std::string& name = initializers_[param->second->name()];
  if (name.empty()) {
    name = Claim(param->second->name());
    graph().constants[name] =
        with_weights_ ? ValuesOf(index) : Constant{SizesOf(param->second->shape())};
  }
  const Ints shape = SizesOf(value->shape);
  return graph().constants.at(name).shape == shape ? name : Add("Reshape", {name, List(shape)});
}

Constant NetExporter::ValuesOf(size_t index) const {
  const graph::Value& value = *node_->inputs[index].value;
  const auto known = params_.find(&value);
  if (known == params_.end()) return Constant::Of(SizesOf(value.shape), value.data.ToVector());
  const Param& param = *known->second;
  const auto stored = weights_.tensors.find(param.name());
  Require(stored != weights_.tensors.end(), "it has no values for {}", param.name());
  Floats values = stored->second.ToFloats();
  Require(std::ssize(values) == param.shape().elements(), "its {} is {}, but the net needs {}",
          param.name(), Describe(stored->second.shape), param.shape());
  return Constant::Of(SizesOf(param.shape()), std::move(values));
}

bool TakeAnyBatch(const Graph& twin, int64_t rows, Graph& graph) {
  const auto alike = [](const Operation& a, const Operation& b) {
    return a.inputs == b.inputs && a.attributes == b.attributes;
  };
  if (!std::ranges::equal(graph.operations, twin.operations, alike)) return false;
  std::vector<Operation> first = {
      {"Shape", "", {graph.inputs.front().name}, {"/batch"}, {{"end", int64_t{1}}}}};
  const auto add_sizes = [&](const std::string& name, Ints few, Ints slopes) {
    for (size_t i = 0; i < few.size(); ++i) few[i] -= rows * (slopes[i] -= few[i]);
    graph.constants[name + "/slopes"] = Constant::OfIntegers({std::ssize(few)}, slopes);
    graph.constants[name + "/offsets"] = Constant::OfIntegers({std::ssize(few)}, few);
    first.push_back({"Mul", "", {"/batch", name + "/slopes"}, {name + "/scaled"}});
    first.push_back({"Add", "", {name + "/scaled", name + "/offsets"}, {name}});
  };
  std::set<std::string> shapes;
  for (const Operation& node : graph.operations)
    shapes.insert(node.type == "Reshape" ? node.inputs[1] : "");
  for (const auto& [name, more] : twin.constants) {
    const Constant& own = graph.constants.at(name);
    if (more.size() == 0 ||
        (more.integers == own.integers && std::ranges::equal(std::as_bytes(std::span(more.reals)),
                                                             std::as_bytes(std::span(own.reals)))))
      continue;
    Constant few = graph.constants.extract(name).mapped();
    if (RepeatsOneRow(few, more)) {
      add_sizes(name + "/shape", few.shape, more.shape);
      few.reals.resize(few.size() / std::exchange(few.shape[0], 1));
      graph.constants[name + "/row"] = few;
      first.push_back({"Expand", "", {name + "/row", name + "/shape"}, {name}});
      continue;
    }
    if (IsRealType(few.type) || few.shape != more.shape || few.shape.size() != 1) return false;
    Ints open = few.integers;
    std::ranges::transform(open, more.integers, open.begin(),
                           [](int64_t a, int64_t b) { return a == b ? a : -1; });
    shapes.contains(name) && std::ranges::count(open, -1) == 1
        ? (void)(graph.constants[name] = Constant::OfIntegers(few.shape, open))
        : add_sizes(name, few.integers, more.integers);
  }
  if (first.size() > 1)
    graph.operations.insert(graph.operations.begin(), first.begin(), first.end());
  for (Port& input : graph.inputs) input.shape.front() = Port::kFree;
  Ints& y = graph.outputs.front().shape;
  std::ranges::transform(y, twin.outputs.front().shape, y.begin(),
                         [](int64_t a, int64_t b) { return a == b ? a : Port::kFree; });
  return true;
}

}  // namespace singa::onnx
