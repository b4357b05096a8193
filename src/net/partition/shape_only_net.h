#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "net/layer_state.h"

namespace singa {

/// The whole net as shapes alone, with no memory behind it. Every worker has the same.
class ShapeOnlyNet {
 public:
  struct Input {
    size_t unit = 0;
    size_t output = 0;
    bool gradient = false;  ///< Whether one goes back.
  };

  /// A layer of the job, with the sub-layers that it has declared.
  struct Unit {
    const Layer* layer = nullptr;
    std::vector<const Layer*> sublayers = {};
    std::vector<Input> inputs = {};
    std::vector<const Param*> params = {};

    const std::string& name() const { return layer->name(); }
    bool is_input() const { return layer->role() == LayerRole::kData; }
  };

  /// `options` are those of one worker's net. `params` are those of the training net's
  /// ShapeOnlyNet, or null if this is that. Throws as NeuralNet does.
  ShapeOnlyNet(const NetProto& proto, NetSetup options, std::shared_ptr<ParamStore> params);

  const NeuralNet& net() const { return *net_; }
  /// In the order of the layer specs.
  std::span<const Unit> units() const { return units_; }
  const Shape& ShapeOf(const Input& input) const {
    return units_[input.unit].layer->shape(input.output);
  }
  /// Null if there is none.
  const Layer* Find(const std::string& name) const;

 private:
  std::unique_ptr<NeuralNet> net_;
  std::vector<Unit> units_;
  std::map<std::string, const Layer*> by_name_;
};

}  // namespace singa
