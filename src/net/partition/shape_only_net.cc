#include "net/partition/shape_only_net.h"

#include <algorithm>

#include "net/param_store.h"

namespace singa {
namespace {

void Connect(ShapeOnlyNet::Unit& unit, const std::map<const Layer*, size_t>& numbers) {
  const Node& node = unit.layer->node();
  for (size_t i = 0; i < node.edges.size(); ++i) {
    const auto [source, output] = OriginalOf(*unit.layer, i);
    if (source->node().sublayer) continue;
    ShapeOnlyNet::Input& input = unit.inputs.emplace_back(numbers.at(source), output);
    input.gradient = node.edges[i].wants_grad;
    for (const Layer* sublayer : unit.sublayers) {
      for (size_t k = 0; k < sublayer->srclayers().size(); ++k) {
        input.gradient = input.gradient || (sublayer->node().edges[k].wants_grad &&
                                            OriginalOf(*sublayer, k) == std::pair(source, output));
      }
    }
  }
}

}  // namespace

ShapeOnlyNet::ShapeOnlyNet(const NetProto& proto, NetSetup options,
                           std::shared_ptr<ParamStore> params) {
  options.share.worker = 0;
  options.share.workers = 1;
  options.reducer = nullptr;
  options.fuse = false;
  options.write_outputs = false;
  options.on_notice = nullptr;
  options.shapes_only = true;
  options.params = params ? std::move(params) : ParamStore::MakeHollow();
  options.partitioning = nullptr;
  net_ = std::make_unique<NeuralNet>(proto, std::move(options));

  std::map<const Layer*, size_t> numbers;
  Unit unit;
  for (Layer* layer : net_->layers()) {
    if (layer->type() == kConversionType) continue;
    by_name_[layer->name()] = layer;
    if (layer->node().prepares_dry) layer->node().memory = layer->Prepare();
    std::ranges::copy(layer->GetParams(), std::back_inserter(unit.params));
    if (layer->node().sublayer) {  // They come before the layer that has declared them.
      unit.sublayers.push_back(layer);
      continue;
    }
    unit.layer = layer;
    Connect(unit, numbers);
    numbers[layer] = units_.size();
    units_.push_back(std::exchange(unit, {}));
  }
}

const Layer* ShapeOnlyNet::Find(const std::string& name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? nullptr : found->second;
}

}  // namespace singa
