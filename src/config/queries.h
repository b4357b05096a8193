#pragma once

// Questions about a job as it is written.

#include <array>
#include <string>
#include <type_traits>

#include "net/passes/passes.h"

namespace singa {

/// Whether a run of the job has the kValidation or the kTest evaluation.
bool Evaluates(const JobProto& job, NetPhase phase);

/// Whether a run of the job ends by training again on its validation samples too.
bool Refits(const JobProto& job);

/// The training input of that name, or else the only one. Null if there is neither.
const LayerProto* TrainingInputFor(const NetProto& net, const std::string& name);

inline constexpr std::array kPhases = {NetPhase::kTrain, NetPhase::kValidation, NetPhase::kTest};

/// ExpandBlocks, or nothing for a net with a mistake. Building that net says what is wrong with it.
LayerSpecs ExpandIfSound(const NetProto& net, NetPhase phase);

/// Returns the block that has the layers of a published model, or null.
const LayerProto* FindPretrained(const NetProto& net);
/// Whether the job names weights to start from: that model's, or files in its checkpoint_path.
bool HasFirstWeights(const JobProto& job);

/// Whether a layer, a block or a parameter has `frozen: true`.
bool FreezesAny(const NetProto& net);
bool HasResidualBlocks(const NetProto& net);

/// Calls `visit(layer, path)` for every layer and block, however deep.
template <typename Parent, typename Visit>
void ForEachLayer(Parent& parent, const std::string& path, const Visit& visit) {
  const auto walk = [&](auto& layers, const char* field) {
    for (int i = 0; i < layers.size(); ++i) {
      const std::string inner = path + "." + field + "[" + std::to_string(i) + "]";
      visit(layers[i], inner);
      ForEachLayer(layers[i], inner, visit);
    }
  };
  constexpr bool kIsLayer = std::is_same_v<std::remove_const_t<Parent>, LayerProto>;
  if constexpr (std::is_const_v<Parent>) {
    walk(parent.layer(), "layer");
    if constexpr (kIsLayer) walk(parent.shortcut(), "shortcut");
  } else {
    walk(*parent.mutable_layer(), "layer");
    if constexpr (kIsLayer) walk(*parent.mutable_shortcut(), "shortcut");
  }
}

/// The same for those of the training net.
template <typename Visit>
void ForEachTrainingLayer(const NetProto& net, const std::string& path, const Visit& visit) {
  std::string left_out = "?";  // The path of the last block that training lacks.
  ForEachLayer(net, path, [&](const LayerProto& layer, const std::string& at) {
    if (at.starts_with(left_out)) return;
    if (InPhase(layer, kTrain)) {
      visit(layer, at);
    } else {
      left_out = at;
    }
  });
}

}  // namespace singa
