#include <algorithm>
#include <functional>

#include "data/format.h"
#include "net/passes/passes.h"

namespace singa {
namespace {

Phase ToPhase(NetPhase phase) {
  if (phase == NetPhase::kTrain) return kTrain;
  return phase == NetPhase::kValidation ? kVal : kTest;
}

bool HoldsOut(const LayerProto& input) {
  return !data::IsRandom(input) && input.store_conf().validation_fraction() > 0 &&
         InPhase(input, kTrain);
}

bool IsForValidation(const LayerProto& input) {
  return !InPhase(input, kTrain) && InPhase(input, kVal) &&
         (!input.include().empty() || !InPhase(input, kTest));
}

/// Inputs are outside any block.
bool AnyInput(const NetProto& net, const std::function<bool(const LayerProto&)>& test) {
  return std::ranges::any_of(net.layer(),
                             [&](const auto& each) { return IsInput(each) && test(each); });
}

}  // namespace

bool IsInput(const LayerProto& layer) { return data::FindFormat(layer) != nullptr; }

bool IsOutput(const LayerProto& layer) {
  const LayerKind& kind = BuiltinKindOf(layer);
  return kind.writes_results || kind.feeds_back;
}

bool IsOnlyEvaluated(const NetProto& net) {
  return AnyInput(net, IsInput) &&
         !AnyInput(net, [](const LayerProto& input) { return InPhase(input, kTrain); });
}

bool HasOwnData(const NetProto& net, NetPhase phase, bool asked) {
  const Phase wanted = ToPhase(phase);
  return AnyInput(net, [&](const LayerProto& input) {
    if (wanted == kVal && HoldsOut(input)) return true;
    if (!InPhase(input, wanted) || InPhase(input, kTrain)) return false;
    // `exclude: kTrain` is the customary mark of test data, and does not make it validation data.
    return wanted == kTest || asked || IsForValidation(input);
  });
}

PhaseFilter::PhaseFilter(const NetProto& net, NetPhase phase)
    : phase_(ToPhase(phase)), input_phase_(phase_) {
  if (phase == NetPhase::kTrain) return;
  if (phase == NetPhase::kValidation && AnyInput(net, HoldsOut) &&
      !AnyInput(net, IsForValidation)) {
    input_phase_ = kTrain;
    return;
  }
  for (const Phase candidate : {phase_, kVal, kTrain}) {
    input_phase_ = candidate;
    if (AnyInput(net, [&](const LayerProto& input) { return InPhase(input, candidate); })) break;
  }
}

bool PhaseFilter::operator()(const LayerProto& layer) const {
  RequireField(layer.include().empty() || layer.exclude().empty(), "exclude",
               "a layer can have include or exclude, but not both");
  return InPhase(layer, IsInput(layer) ? input_phase_ : phase_);
}

}  // namespace singa
