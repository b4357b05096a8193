#pragma once

#include "ops/op.h"

namespace singa::ops {

/// The inputs of the op of TallyCrossEntropy, in their order. The last may be left out.
enum CrossEntropyInput : uint8_t {
  kScoresInput,
  kLabelsInput,
  kAccuracyInput,
  kLossInput,
  kStepLabelsInput,
  kClassWeightsInput,
  kPerplexityInput,
};

struct CrossEntropySettings {
  int64_t top_k = 1;
  float ignored = 0;
  float smoothing = 0;
  float weight = 0;
};

/// Op::ForPackedScores for that op.
std::shared_ptr<Op> MakeLinearCrossEntropyOp(const OpContext& original,
                                             std::optional<WeightOrder> head,
                                             const CrossEntropySettings& settings);

}  // namespace singa::ops
