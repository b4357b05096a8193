#pragma once

// Follows the padding of fields that vary through a net's layers, while those are created.

#include "net/input/input_field.h"

namespace singa {

/// Returns the field that varies, if that output of the layer has its positions. Otherwise null.
InputField* PaddedFieldOf(Layer& layer, size_t output);

/// For a layer that takes padding and has no second source: returns the field whose lengths it must
/// be given, or null. Throws InputError if its source has padding in unknown places.
const InputField* FindLengthsFor(Layer& source, size_t output);

/// After the layer's Define: notes where its output has padding, and what it demands of the fields.
void TrackPadding(Layer& layer, const LayerKind& kind);

}  // namespace singa
