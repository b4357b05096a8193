#include "ops/matmul.h"

#include <algorithm>
#include <limits>

#include "core/check.h"
#include "ops/backend.h"

namespace singa::ops {

Shape MatMulShape(const Shape& a, const Shape& b) {
  Require(a.rank() == 2 && b.rank() == 2 && a[1] == b[0],
          "cannot multiply {} by {}: the matrices must be [m, k] and [k, n]", a, b);
  Require(std::max({a[0], a[1], b[1]}) <= std::numeric_limits<int32_t>::max(),
          "cannot multiply {} by {}: an axis is longer than 2^31 - 1", a, b);
  return {a[0], b[1]};
}

void MatMul(const Tensor& a, const Tensor& b, const Sink& c, const MatMulEpilogue& epilogue) {
  if (!c) return;
  const Shape shape = MatMulShape(a.shape(), b.shape());
  RequireDense("a matrix product", c.tensor, shape);
  if (epilogue.bias.defined()) RequireDense("a product's bias", epilogue.bias, {shape[1]});
  BackendOf(a, b, c.tensor).MatMul(a, b, c, epilogue);
}

}  // namespace singa::ops
