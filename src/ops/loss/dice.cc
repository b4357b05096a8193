#include <numeric>

#include "core/check.h"
#include "singa/ops/ops.h"

namespace singa {

/// Each sample has a loss of its own, so that it does not depend on how a batch is divided.
Tensor DiceLoss(const Tensor& scores, const Tensor& labels) {
  const Shape& shape = scores.shape();
  Require(shape.rank() == 4 && scores.size() > 0 &&
              labels.shape() == Shape{shape[0], shape[2], shape[3]},
          "the Dice loss takes scores [batch, classes, height, width] and labels [batch, height, "
          "width], not {} and {}",
          shape, labels.shape());
  const int64_t batch = shape[0];
  std::vector<float> numbers(shape[1]);
  std::iota(numbers.begin(), numbers.end(), 0.0F);
  // With the pixels on the last axis, all loops are long, however few the classes are.
  const Tensor pixels = Reshape(labels, {batch, 1, -1});
  const Tensor truth = Equal(pixels, Tensor::FromValues({shape[1], 1}, numbers, scores.device()));
  const Tensor rows = Reshape(scores, {batch, shape[1], -1});
  const Tensor odds = Exp(rows - Max(Detach(rows), 1));
  const Tensor shares = odds * (GreaterEqual(pixels, 0) / Sum(odds, 1));
  const Tensor overlap = (2 * Sum(shares * truth, 2) + 1) / (Sum(shares, 2) + Sum(truth, 2) + 1);
  return Reshape(1 - Mean(overlap, 1), {batch});
}

}  // namespace singa
