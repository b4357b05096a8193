#pragma once

// The ops of losses and metrics, which are all for Layer::Define. Each sets a tally: float [2],
// with the batch's sum and what to divide it by. Gradients start at those whose `weight` is not 0.

#include <cmath>

#include "ops/kernels/formulas.h"
#include "ops/op.h"

namespace singa::ops {

/// Sets the tally to the sum of `values`, and `count`. Each value gets the gradient `weight`.
void TallySum(const Tensor& values, float count, float weight, const Tensor& tally);

/// A function of a predicted value and its target.
struct PairError {
  BinaryFormula error;
  /// Its derivatives by the prediction and by the target, each times the weight. Where the second
  /// is left out, it is the prediction times -weight.
  std::optional<BinaryFormula> slope = {}, target_slope = {};
  float weight = 0;
};

/// Sets the tally to the sum of the error over all pairs, and `count`.
void TallyPairs(const PairError& error, const Tensor& predicted, const Tensor& target, float count,
                const Tensor& tally);

/// Scores, whose elements are a row of `classes` for each label, and how they are judged.
struct Classification {
  Tensor scores, labels;
  int64_t classes = 0;
  int64_t top_k = 1;
  float ignored = NAN;  ///< Rows with this label are left out.
};

/// Tallies the rows whose label is among the `top_k` best scores.
void TallyAccuracy(const Classification& task, const Tensor& tally);

struct CrossEntropyLoss {
  Tensor step_labels;  ///< Those of the whole step, by whose weights the gradient is divided.
  Tensor class_weights;
  float smoothing = 0;
  float weight = 1;
  Tensor loss = {}, accuracy = {};  ///< Tallies.
  Tensor perplexity = {};           ///< An optional tally that gets a copy of the loss's.
};

/// Tallies the cross-entropy of the scores' softmax, and the accuracy, in one pass.
void TallyCrossEntropy(const Classification& task, const CrossEntropyLoss& loss);

/// One layer of a restricted Boltzmann machine.
struct BoltzmannMachine {
  Tensor visible, hidden;  ///< The hidden units are the means that the visible ones give.
  Tensor weight;           ///< [hidden, visible]
  Tensor bias = {}, visible_bias = {};
  bool gaussian = false;
  int rounds = 1;  ///< Of Gibbs sampling.
};

/// Tallies the squared error of one reconstruction from a sample of the hidden units. The gradient
/// is the estimate of contrastive divergence times `weight`, and not that error's.
void TallyContrastiveDivergence(const BoltzmannMachine& machine, float weight, const Tensor& tally);

/// The base of those ops.
class TallyOp : public Op {
 public:
  onnx::Names Export(onnx::Writer& /*out*/) const final { return {}; }

  static OpTraits TraitsOf(std::string_view name, float weight) {
    return {.name = name,
            .effect = OpTraits::Effect::kWrites,
            .gradient = weight != 0 ? OpTraits::Gradient::kStarts : OpTraits::Gradient::kPassedOn};
  }
};

}  // namespace singa::ops
