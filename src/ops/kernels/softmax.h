#pragma once

// Softmax and the classification measures, on row-major scores [rows, classes]. On a GPU the
// scores and their gradient may be bfloat16, except in SoftmaxBackward. The cross-entropy there
// also takes padded rows, if their gradient replaces them.
//
// Labels are floats that hold class numbers, one per row. A row whose label is no class is left
// out: callers check their data when they open it, so only an ignored label gets this far.
// A `tally` is float [2], and receives a sum and what to divide it by.

#include <cmath>
#include <cstdint>

#include "singa/core/tensor.h"

namespace singa::ops {

/// `y` may be `x`.
void Softmax(const Tensor& x, const Tensor& y);
/// `dx` may be `dy`.
void SoftmaxBackward(const Tensor& y, const Tensor& dy, const Sink& dx);

struct Targets {
  Tensor labels;
  float ignored = NAN;  ///< Rows with this label are left out too.
};

/// The target of a row is (1 - smoothing) on its label plus smoothing / classes on every class,
/// each multiplied by the class's weight. The mean is over the weights of the rows' labels.
struct CrossEntropySpec {
  Targets targets;
  float smoothing = 0;
  Tensor class_weights;  ///< [classes]
};

struct CrossEntropyResults {
  /// Float [rows, 2], for the backward pass: each row's largest score, and the sum of the
  /// exponentials of its scores less that one.
  Tensor normalizers;
  Tensor row_losses;  ///< Float [rows].
  Tensor loss;        ///< A tally.
  Tensor accuracy;    ///< The tally of TopKAccuracy for `top_k`.
  int64_t top_k = 1;
};

/// Tallies the loss and the accuracy. The probabilities are not stored, as with a large vocabulary
/// they would be the largest tensor of the step.
void CrossEntropy(const CrossEntropySpec& spec, const Tensor& scores,
                  const CrossEntropyResults& results);

/// The gradient of `scale` times the mean loss over all of `step_labels`, of which the spec's
/// labels are a part. Summing it over the parts of a step therefore gives the step's gradient.
void CrossEntropyBackward(const CrossEntropySpec& spec, const Tensor& scores,
                          const Tensor& normalizers, const Tensor& step_labels, float scale,
                          const Sink& dscores);

/// Tallies the rows whose label is among the `k` best scores. Ties favour the higher class.
void TopKAccuracy(const Targets& targets, const Tensor& scores, int64_t k, const Tensor& tally);

}  // namespace singa::ops
