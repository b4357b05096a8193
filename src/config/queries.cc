#include "config/queries.h"

#include <algorithm>

namespace singa {

bool Evaluates(const JobProto& job, NetPhase phase) {
  const bool test = phase == NetPhase::kTest;
  const bool written = test ? job.has_test_steps() : job.has_validate_steps();
  const int64_t steps = test ? job.test_steps() : job.validate_steps();
  return (!written || steps > 0) && HasOwnData(job.neuralnet(), phase, written);
}

bool Refits(const JobProto& job) {
  return job.refit() && Evaluates(job, NetPhase::kValidation) &&
         std::ranges::any_of(job.neuralnet().layer(), [](const LayerProto& layer) {
           return IsInput(layer) && layer.store_conf().validation_fraction() > 0;
         });
}

const LayerProto* TrainingInputFor(const NetProto& net, const std::string& name) {
  std::vector<const LayerProto*> inputs;
  for (const LayerProto& layer : net.layer()) {
    if (!IsInput(layer) || !InPhase(layer, kTrain)) continue;
    if (layer.name() == name) return &layer;
    inputs.push_back(&layer);
  }
  return inputs.size() == 1 ? inputs.front() : nullptr;
}

LayerSpecs ExpandIfSound(const NetProto& net, NetPhase phase) {
  try {
    return ExpandBlocks(net, phase);
  } catch (const InputError&) {
    return {};
  }
}

const LayerProto* FindPretrained(const NetProto& net) {
  const auto found = std::ranges::find_if(net.layer(), [](const LayerProto& layer) {
    return IsBlock(layer) && layer.has_pretrained_conf();
  });
  return found != net.layer().end() ? &*found : nullptr;
}

bool HasFirstWeights(const JobProto& job) {
  const LayerProto* const block = FindPretrained(job.neuralnet());
  return !job.checkpoint_path().empty() ||
         (block != nullptr && block->pretrained_conf().has_path());
}

bool FreezesAny(const NetProto& net) {
  bool found = false;
  ForEachLayer(net, "", [&](const LayerProto& layer, const std::string&) {
    found = found || layer.frozen() || std::ranges::any_of(layer.param(), &ParamProto::frozen);
  });
  return found;
}

bool HasResidualBlocks(const NetProto& net) {
  bool found = false;
  ForEachLayer(net, "", [&](const LayerProto& layer, const std::string&) {
    found = found || IsResidual(layer);
  });
  return found;
}

}  // namespace singa
