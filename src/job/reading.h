#pragma once

// The steps that make a Job of parsed text, in their order. Each has a file of its own.

#include <functional>
#include <string>
#include <vector>

#include "io/file.h"
#include "io/prototxt.h"
#include "net/field_rules.h"
#include "net/passes/passes.h"

namespace singa {

/// Applies one "path=value", and notes it in `places`. Throws InputError.
void ApplyOverride(const std::string& assignment, JobProto& job, io::SourceMap& places);

/// Whether `selector` is the name of the layer, with or without a phase of its, as in "data@test".
bool Picks(const std::string& selector, const LayerProto& layer);

/// Rewrites the spellings of SINGA 0.3, which no other code knows.
void Upgrade(JobProto& job);
/// Its first part.
void UpgradeInputs(JobProto& job);
/// Makes the layer an empty block, whose name stands for `source`.
void MakeAlias(LayerProto& layer, std::string source);

/// The fields that have no effect because of others, in ways that the schema cannot say.
std::vector<FieldNotice> FindIdleFields(const JobProto& job);

/// Whether a run of the job has the kValidation or the kTest evaluation.
bool Evaluates(const JobProto& job, NetPhase phase);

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
