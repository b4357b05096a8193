#pragma once

#include <span>

#include "io/formats/safetensors.h"
#include "net/layer_state.h"

namespace singa {

/// Rewrites a model's tensors for a net with those folds. Throws InputError, starting with
/// `source`, if one is missing or does not fit.
void FoldWeights(std::span<const Fold> folds, const std::string& source, io::TensorFile& file);

}  // namespace singa
