#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <utility>

#include "config/queries.h"
#include "config/reading.h"
#include "data/fields.h"
#include "data/format.h"

namespace singa {
namespace {

/// How the layers of all phases read one field.
struct FieldUse {
  bool as_ids = false;
  bool with_lengths = false;
  bool for_prediction = false;
};

struct InputUse {
  std::map<std::string, FieldUse> fields;
  bool samples = false;
};

/// Returns how many of its leading sources a layer's result is computed from. The others are
/// labels.
size_t CountPredictors(const LayerSpec& spec) {
  const LayerRole role = KindOf(spec.proto).traits.role;
  return role == LayerRole::kNeuron ? spec.sources.size()
                                    : std::min<size_t>(spec.sources.size(), 1);
}

/// Returns the layers that are read by no other, and all that those are computed from.
std::set<std::string> FindPredictors(const LayerSpecs& specs) {
  std::set<std::string> predictors;
  for (const LayerSpec& spec : specs) predictors.insert(spec.proto.name());
  for (const LayerSpec& spec : specs) {
    for (const SourceName& source : spec.sources) predictors.erase(source.layer);
  }
  for (size_t before = 0; std::exchange(before, predictors.size()) != predictors.size();) {
    for (const LayerSpec& spec : std::views::reverse(specs)) {
      for (size_t i = 0; predictors.contains(spec.proto.name()) && i < CountPredictors(spec); ++i)
        predictors.insert(spec.sources[i].layer);
    }
  }
  return predictors;
}

void AddUses(const LayerSpecs& specs, const std::string& input, InputUse& use) {
  const std::set<std::string> predictors = FindPredictors(specs);
  for (const LayerSpec& spec : specs) {
    const LayerKind kind = KindOf(spec.proto);
    for (size_t i = 0; i < spec.sources.size(); ++i) {
      const std::string& output = spec.sources[i].output;
      if (spec.sources[i].layer != input) continue;
      const bool labels = i == 1 && kind.traits.labels == LayerTraits::Labels::kSecondSource;
      use.samples = use.samples || output == "0" || (output.empty() && !labels);
      const std::string name = data::FieldNamedBy(output);
      if (name.empty()) continue;
      FieldUse& field = use.fields[name];
      field.with_lengths = field.with_lengths || name != output;
      field.as_ids = field.as_ids || (name == output && kind.reads_ids);
      field.for_prediction = field.for_prediction ||
                             (predictors.contains(spec.proto.name()) && i < CountPredictors(spec));
    }
  }
}

void ListFields(const InputUse& use, LayerProto& input) {
  if (use.fields.empty()) return;
  StoreProto& store = *input.mutable_store_conf();
  for (const auto& [name, read] : use.fields) {
    const auto listed = std::ranges::find(*store.mutable_field(), name, &FieldProto::name);
    FieldProto& field = listed != store.mutable_field()->end() ? *listed : *store.add_field();
    field.set_name(name);
    if (read.with_lengths && !field.has_varies()) field.set_varies(true);
    if (read.as_ids && !field.has_integer()) field.set_integer(true);
    if (!field.has_target()) field.set_target(!read.for_prediction);
  }
  if (!use.samples && !store.has_has_samples() && !data::HasOnlyFields(input))
    store.set_has_samples(false);
}

}  // namespace

void SettleFields(NetProto& net) {
  bool names_outputs = false;
  ForEachLayer(net, "", [&](const LayerProto& layer, const std::string&) {
    for (const std::string& source : layer.srclayers())
      names_outputs = names_outputs || source.find(':') != std::string::npos;
  });
  if (!names_outputs) return;
  std::map<int, InputUse> uses;
  for (const NetPhase phase : kPhases) {
    const LayerSpecs specs = ExpandIfSound(net, phase);
    for (int i = 0; i < net.layer_size() && !specs.empty(); ++i) {
      if (IsInput(net.layer(i)) && PhaseFilter(net, phase)(net.layer(i)))
        AddUses(specs, net.layer(i).name(), uses[i]);
    }
  }
  for (const auto& [index, use] : uses) ListFields(use, *net.mutable_layer(index));
}

}  // namespace singa
