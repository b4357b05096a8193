#include "ops/kernels/matmul.h"

#include <algorithm>
#include <limits>

#include "ops/runtime/checks.h"

namespace singa::ops {
namespace {

/// The shape of a b. Throws InputError if they do not fit.
Shape MatMulShape(const Shape& a, const Shape& b) {
  Require(a.rank() == 2 && b.rank() == 2 && a[1] == b[0],
          "cannot multiply {} by {}: the matrices must be [m, k] and [k, n]", a, b);
  Require(std::max({a[0], a[1], b[1]}) <= std::numeric_limits<int32_t>::max(),
          "cannot multiply {} by {}: an axis is longer than 2^31 - 1", a, b);
  return {a[0], b[1]};
}

}  // namespace

Factor::Factor(Tensor matrix, const Tensor& room) : matrix_(std::move(matrix)) {
  RequireDense("a packed factor", room, {RoomFor(matrix_.shape())});
  if (BackendOf(matrix_, room).PackFactor(matrix_, room)) {
    packed_ = room;
  } else if (const Shape shape = matrix_.shape(); shape[1] > 1 && matrix_.strides()[1] != 1) {
    const Tensor by_rows = room.Reshape({shape[0], PitchFor(shape[1])}).Slice(1, 0, shape[1]);
    Copy(matrix_, {by_rows});
    matrix_ = by_rows;
  }
}

void MatMul(const Tensor& a, const Factor& b, const Sink& c, const MatMulEpilogue& epilogue) {
  if (!c) return;
  const Tensor& right = b.matrix();
  const Shape shape = MatMulShape(a.shape(), right.shape());
  RequireRows("a matrix product", c.tensor, shape);
  if (epilogue.bias.defined()) RequireDense("a product's bias", epilogue.bias, {shape[1]});
  const DType result = c.tensor.dtype();
  const bool widened = a.dtype() == DType::kFloat32 && right.dtype() == DType::kBFloat16 &&
                       a.IsDense() && !a.device()->asynchronous();
  Require((a.dtype() == right.dtype() || widened) &&
              (result == a.dtype() || result == DType::kFloat32) &&
              (!epilogue.bias.defined() || epilogue.bias.dtype() == result),
          "cannot multiply {} by {}: their elements are of different types", a.shape(),
          right.shape());
  BackendOf(a, right, c.tensor).MatMul(a, b, c, epilogue);
}

void BatchedMatMul(const Tensor& a, const Tensor& b, const Sink& c) {
  const Shape& left = a.shape();
  Require(left.rank() == 4 && b.shape().rank() == 4 && left.elements() > 0,
          "cannot multiply {} by {} matrix by matrix", left, b.shape());
  const int64_t columns = b.shape()[3];
  RequireShape("the second factor", b, {left[0], left[1], left[3], columns});
  RequireShape("the products", c.tensor, {left[0], left[1], left[2], columns});
  Require(columns == 1 || c.tensor.strides()[3] == 1,
          "the rows of the products must be contiguous");
  BackendOf(a, b, c.tensor).BatchedMatMul(a, b, c);
}

}  // namespace singa::ops
