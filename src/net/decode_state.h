#pragma once

#include <map>
#include <string>

#include "singa/ops/ops.h"

namespace singa {

/// What the nets that generate one text share. Each takes a single sequence, of its own length.
struct DecodeState {
  int64_t length = 1;          ///< Of the net that is being built.
  int64_t trained_length = 1;  ///< Of the job's windows.
  /// Whether a pass goes on from the ones before it. Otherwise it gets the text from its start.
  bool cached = true;
  /// The most tokens that the layers can take in all. 0 if there is no limit. They set it in Setup.
  int64_t capacity = 0;
  /// How many came before this pass. At 0, what the layers have kept does not count.
  int64_t position = 0;

  /// A tensor that outlasts a pass, and is the same in every net.
  Tensor Kept(const std::string& name, const Shape& shape, const std::shared_ptr<Device>& device) {
    Tensor& tensor = kept[name];
    if (!tensor.defined()) tensor = Full(shape, 0, device);
    return tensor;
  }

  std::map<std::string, Tensor> kept = {};
};

}  // namespace singa
