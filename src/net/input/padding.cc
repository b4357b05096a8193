#include "net/input/padding.h"

#include <algorithm>

#include "core/check.h"
#include "net/input/input_layer.h"

namespace singa {
namespace {

/// Returns the field whose lengths that source of the layer is, or null.
InputField* LengthsAmong(const LayerState& state, size_t source) {
  auto* const input = dynamic_cast<InputLayer*>(state.sources[source]);
  const size_t output = state.source_outputs[source];
  InputField* const field = input != nullptr && output > 0 ? input->FieldAt(output - 1) : nullptr;
  return field != nullptr && field->spec().varies ? field : nullptr;
}

bool HasPositionsOf(const InputField& field, const Layer& layer) {
  return layer.num_outputs() > 0 && layer.shape().rank() >= 3 &&
         layer.shape()[1] == field.spec().shape[0];
}

bool TreatsPositionsAlone(const Layer& layer, const InputField& field) {
  const LayerState& state = layer.state();
  const auto per_position = [](const auto& node) { return node->op->traits().per_position; };
  return state.traits.per_position || state.traits.reads_scores ||
         (HasPositionsOf(field, layer) && std::ranges::all_of(state.subgraph->nodes, per_position));
}

}  // namespace

InputField* PaddedFieldOf(Layer& layer, size_t output) {
  auto* const input = dynamic_cast<InputLayer*>(&layer);
  if (input == nullptr) return layer.state().padded_field;
  InputField* const field = input->FieldAt(output);
  return field != nullptr && field->spec().varies && !field->demands().unpadded ? field : nullptr;
}

const InputField* FindLengthsFor(Layer& source, size_t output) {
  if (const InputField* lost = source.state().lost_padding) {
    Fail(
        "its source has the padding of \"{0}\", which a layer has moved, so singa cannot tell "
        "where; "
        "say so in a second source, as in srclayers: [\"{1}\", \"{0}.length\"]",
        lost->name(), source.name());
  }
  return PaddedFieldOf(source, output);
}

void TrackPadding(Layer& layer, const LayerKind& kind) {
  LayerState& state = layer.state();
  std::vector<InputField*> padded;
  InputField* measured = nullptr;  // It is given that one's lengths, and so knows of its padding.
  for (size_t i = 0; i < state.sources.size(); ++i) {
    if (InputField* field = PaddedFieldOf(*state.sources[i], state.source_outputs[i]))
      padded.push_back(field);
    if (InputField* field = LengthsAmong(state, i)) measured = field;
    if (const InputField* lost = state.sources[i]->state().lost_padding) state.lost_padding = lost;
  }
  for (InputField* field : padded) {
    if (!TreatsPositionsAlone(layer, *field)) field->demands().fixes_length = layer.name();
  }
  if (kind.takes_padding && state.sources.size() > 1) {
    state.lost_padding = nullptr;
    if (padded.empty() && measured != nullptr) padded = {measured};
  }
  if (padded.empty()) return;
  if (!HasPositionsOf(*padded.front(), layer)) {
    if (!kind.takes_padding) state.lost_padding = padded.front();
    return;
  }
  state.padded_field = padded.front();
  for (const InputField* other : padded) {
    if (other != padded.front() && (measured == nullptr || kind.takes_padding))
      padded.front()->demands().same_lengths.insert(other);
  }
}

}  // namespace singa
