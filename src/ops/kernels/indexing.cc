#include "ops/kernels/indexing.h"

#include "ops/runtime/checks.h"

namespace singa::ops {
namespace {

void RequireLanes(const Tensor& x, const Tensor& indices) {
  const Shape& shape = x.shape();
  Require(shape.rank() == 3 && x.IsDense() && indices.shape().rank() == 3,
          "indexing needs row-major [outer, positions, inner], not {}", shape);
  RequireShape("the indices", indices, {shape[0], indices.shape()[1], shape[2]});
  Require(shape[1] <= kMaxPositions, "cannot index an axis of {} positions; the most is 2^24",
          shape[1]);
}

}  // namespace

void FindExtremes(Extreme extreme, const Tensor& x, const Tensor& indices) {
  RequireLanes(x, indices);
  Require(x.shape()[1] > 0, "an empty axis has no largest or smallest element");
  RequireDense("the extremes' positions", indices, {x.shape()[0], 1, x.shape()[2]});
  BackendOf(x, indices).FindExtremes(extreme, x, indices);
}

void Gather(const Tensor& x, const Tensor& indices, const Tensor& y) {
  RequireLanes(x, indices);
  RequireDense("what is gathered", y, indices.shape());
  BackendOf(x, indices, y).Gather(x, indices, y);
}

void ScatterAdd(const Tensor& y, const Tensor& indices, const Tensor& x) {
  RequireLanes(x, indices);
  RequireDense("what is scattered", y, indices.shape());
  BackendOf(x, indices, y).ScatterAdd(y, indices, x);
}

}  // namespace singa::ops
