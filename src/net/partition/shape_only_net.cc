#include "net/partition/shape_only_net.h"

#include <algorithm>

#include "net/param_store.h"

namespace singa {
namespace {

void Connect(ShapeOnlyNet::Unit& unit, const std::map<const Layer*, size_t>& numbers) {
  const LayerState& state = unit.layer->state();
  for (size_t i = 0; i < state.sources.size(); ++i) {
    const Layer* const source = state.sources[i];
    if (source->state().place.sublayer) continue;
    ShapeOnlyNet::Input& input =
        unit.inputs.emplace_back(numbers.at(source), state.source_outputs[i]);
    input.gradient = state.WantsGradient(i);
    for (const Layer* sublayer : unit.sublayers) {
      const LayerState& sub = sublayer->state();
      for (size_t k = 0; k < sub.sources.size(); ++k)
        input.gradient =
            input.gradient || (&sub.input(k) == &state.input(i) && sub.WantsGradient(k));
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
    by_name_[layer->name()] = layer;
    std::ranges::copy(layer->GetParams(), std::back_inserter(unit.params));
    if (layer->state().place.sublayer) {  // They come before the layer that has declared them.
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
