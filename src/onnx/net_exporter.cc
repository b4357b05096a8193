#include "onnx/net_exporter.h"

#include <algorithm>
#include <ranges>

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

Ints SizesOf(const Shape& shape) { return {shape.begin(), shape.end()}; }

}  // namespace

std::string NetExporter::Export(const NeuralNet& net, const Layer& result,
                                const WriteInput& write_input) {
  const std::set<const graph::Node*> needed = FindNeededNodes(result.state().output(0));
  batch_size_ = net.batch_size();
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
      batched_.insert(&value);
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
  const bool batched = std::ranges::any_of(
      node.inputs, [&](const graph::Edge& edge) { return batched_.contains(edge.value); });
  for (size_t i = 0; i < outputs.size(); ++i) {
    names_[node.outputs[i]] = outputs[i];
    if (batched) batched_.insert(node.outputs[i]);
  }
  if (batched) FollowBatchAxis(node);
  return exported;
}

void NetExporter::FollowBatchAxis(const graph::Node& node) {
  const auto is_moved = [&](const graph::Edge& edge) { return moved_.contains(edge.value); };
  const bool was_moved = std::ranges::any_of(node.inputs, is_moved);
  const ops::OpTraits traits = node.op->traits();
  // Only the first size of a Reshape is left open.
  fixes_batch_ = fixes_batch_ || (was_moved && std::string_view(traits.name) == "Reshape");
  if (was_moved || traits.mixes_rows) {
    for (const graph::Value* output : node.outputs) {
      const bool back = traits.mixes_rows && output->shape.rank() > 0 && was_moved &&
                        output->shape[0] == batch_size_;
      const bool permuted =
          traits.mixes_rows && output->shape.elements() == node.inputs[0].value->shape.elements();
      if (was_moved ? !back : permuted) moved_.insert(output);
    }
  }
}

std::string NetExporter::Input(size_t index) {
  const graph::Value* const value = node_->inputs[index].value;
  if (const auto known = names_.find(value); known != names_.end()) return known->second;
  const auto param = params_.find(value);
  if (param == params_.end()) {
    const Shape& result = node_->outputs[0]->shape;
    // A constant with a row for each sample fits only so many.
    fixes_batch_ =
        fixes_batch_ || (value->shape.rank() > 1 && value->shape.rank() == result.rank() &&
                         value->shape[0] > 1 && value->shape[0] == result[0]);
    return Hold(ValuesOf(index));
  }
  // The layers that share a parameter share its tensor.
  std::string& name = initializers_[param->second->name()];
  if (name.empty()) {
    name = Claim(param->second->name());
    graph().constants[name] = ValuesOf(index);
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

void NetExporter::FixFirstAxis() {
  fixes_batch_ = fixes_batch_ || batched_.contains(node_->inputs[0].value);
}

}  // namespace singa::onnx
