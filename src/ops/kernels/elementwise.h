#pragma once

// Element-wise operations on float tensors of any strides. On a GPU any of them may be bfloat16,
// and the arithmetic is still in float32.
//
// Operands are broadcast against each other and the sink. Where the sink is the one that is
// broadcast, it receives the sum over those axes, which is what the gradient of a broadcast needs.
// A sink may be the same view as an operand, and must not overlap it otherwise. An operation whose
// sink is empty does nothing.

#include <cstdint>

#include "ops/kernels/formulas.h"
#include "singa/core/tensor.h"

namespace singa::ops {

/// The shape that both broadcast to, aligned at their last axes. Throws InputError if none.
Shape BroadcastShapes(const Shape& a, const Shape& b);

void Fill(const Tensor& y, float value);
void Copy(const Tensor& x, const Sink& y);
void Unary(const UnaryFormula& formula, const Tensor& x, const Tensor& y);
void Binary(const BinaryFormula& formula, const Tensor& a, const Tensor& b, const Sink& y);

/// Whether UnaryBackward takes the forward pass's output as `value`, rather than its input.
bool ReadsOutput(const UnaryFormula& formula);
void UnaryBackward(const UnaryFormula& formula, const Tensor& value, const Tensor& dy,
                   const Sink& dx);

/// y = (x - mean) / deviation for a row-major batch x of bytes or floats. `mean` and `deviation`
/// have the shape of one sample, and y is dense in either layout.
void Standardize(const Tensor& x, const Tensor& mean, const Tensor& deviation, const Tensor& y);

/// Where the elements of a tensor lie in a row-major whole, of which it has some features: in runs
/// that start at `offset`, and again every `period`. By default it is the whole.
struct Stripe {
  int64_t run = 1;
  int64_t period = 1;
  int64_t offset = 0;

  SINGA_HOST_DEVICE int64_t Place(int64_t i) const {
    return offset + (run == period ? i : i / run * period + i % run);
  }
  /// How many elements from `i` on are neighbours in the whole.
  int64_t Adjacent(int64_t i) const { return run == period ? INT64_MAX : run - i % run; }
};

struct DropoutSpec {
  float ratio = 0;
  uint64_t key = 0;
  /// int64 [2]: the step, and the row of the step's whole batch at which x starts. It is a tensor
  /// so that a recorded step can be replayed.
  Tensor clock;
  Stripe stripe = {};

  /// The least random word that keeps an element, and what that is then multiplied by.
  uint32_t threshold() const { return static_cast<uint32_t>(ratio * 0x1p32); }
  float scale() const { return 1 / (1 - ratio); }
};

/// Zeroes the elements whose random number is under `ratio` and scales the others to keep the
/// mean. Element i of the whole row-major batch takes word i % 4 of Philox block i / 4. The mask is
/// made anew each time, so this is its own backward pass.
void Dropout(const DropoutSpec& spec, const Tensor& x, const Sink& y);

}  // namespace singa::ops
