#pragma once

#include <map>
#include <optional>
#include <string>

#include "singa/core/tensor.h"

namespace singa {

/// What the nets that generate a batch of texts share. Unless a net is packed, the batch is one
/// text.
struct DecodeState {
  int64_t length = 1;          ///< Of the net that is being built.
  int64_t trained_length = 1;  ///< Of the job's windows.
  /// Whether a pass goes on from the ones before it. Otherwise it gets the text from its start.
  bool cached = true;
  /// The most tokens that the layers can take in all, or 0 if there is no limit. They set it.
  int64_t capacity = 0;
  /// How many tokens came before this pass. At 0, what the caches hold does not count.
  int64_t position = 0;
  /// The keys and values of attention, and the states of recurrences.
  std::map<std::string, Tensor> caches = {};
  /// Whether the net puts out scores, and not probabilities. It sets this.
  bool gives_scores = false;
  /// If this asks for a packed net, such a net leaves here the scores of the tokens that are read,
  /// as [texts, vocabulary]. One that cannot be packed takes it away.
  std::optional<Tensor> scores = {};
};

}  // namespace singa
