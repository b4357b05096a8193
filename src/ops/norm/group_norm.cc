#include "core/check.h"
#include "singa/ops/ops.h"

namespace singa {

/// Each group of a sample is one row of a layer norm.
Tensor GroupNorm(const Tensor& x, int64_t groups, const Tensor& weight, const Tensor& bias,
                 float epsilon) {
  const Shape& shape = x.shape();
  Require(shape.rank() > 1 && x.size() > 0 && groups > 0 && shape[1] % groups == 0,
          "the channels of {} cannot be normalised in {} equal groups", shape, groups);
  Shape each{shape[1]};
  Require(weight.shape() == each && (!bias.defined() || bias.shape() == each),
          "a group norm of {} takes a weight and a bias that are {}, not {} and {}", shape, each,
          weight.shape(), bias.shape());
  while (each.rank() + 1 < shape.rank()) each.push_back(1);
  const int64_t size = shape.Sample().elements() / groups;
  const Tensor rows =
      LayerNorm(Reshape(x, {shape[0], groups, size}), Full({size}, 1, x.device()), {}, epsilon);
  const Tensor y = Reshape(rows, shape) * Reshape(weight, each);
  return bias.defined() ? y + Reshape(bias, each) : y;
}

}  // namespace singa
