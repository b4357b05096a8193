#pragma once

#include <memory>
#include <utility>

#include "singa/core/tensor.h"

namespace singa::ops {

/// What is done to a product while it is still in the cache.
struct MatMulEpilogue {
  Tensor bias;  ///< [n], added to each row. Optional.
  bool relu = false;
};

/// The second factor of a product. One that serves many may also be kept packed.
class Factor {
 public:
  Factor(Tensor matrix) : matrix_(std::move(matrix)) {}  // NOLINT(*-explicit-*): most are plain.
  /// Copies `matrix` into `room` in the order in which its device multiplies fastest, unless it
  /// has that. Neither may change while this is in use.
  Factor(Tensor matrix, const Tensor& room);

  /// `packed` is a copy of `matrix` from Int8Weight.
  static Factor InInt8(Tensor matrix, Tensor packed) {
    Factor factor(std::move(matrix));
    factor.packed_ = std::move(packed);
    return factor;
  }

  /// The floats of `room` for a matrix of that shape.
  static int64_t RoomFor(const Shape& matrix) { return matrix[0] * PitchFor(matrix[1]); }
  /// A packed row takes a multiple of so many floats.
  static constexpr int64_t kRowUnit = 16;

  /// In int8, so many terms of a column share a scale, and take so many bytes with it.
  static constexpr int64_t kInt8Terms = 64, kInt8Bytes = kInt8Terms + sizeof(float);

  bool in_int8() const { return packed_.dtype() == DType::kUInt8; }
  const Tensor& matrix() const { return matrix_; }
  /// Undefined unless the back end has packed it.
  const Tensor& packed() const { return packed_; }

 private:
  /// An odd number of units, so that the rows do not share a few cache sets.
  static int64_t PitchFor(int64_t width) {
    return ((width + kRowUnit - 1) / kRowUnit | 1) * kRowUnit;
  }

  Tensor matrix_, packed_;
};

/// c = a b for a [m, k], b [k, n] and a row-major c [m, n]. Each factor is contiguous along one of
/// its axes, so a Transpose costs nothing. Does nothing if the sink is empty.
///
/// On a GPU both factors may be bfloat16, and c then of either type. A bias has the type of c,
/// and the rows of c may be padded.
/// On the CPU b alone may be bfloat16 or in int8, if a is row-major.
void MatMul(const Tensor& a, const Factor& b, const Sink& c, const MatMulEpilogue& epilogue = {});

/// The same for each matrix of float32 [outer, inner, m, k] and [outer, inner, k, n]. The first two
/// axes may have any strides, and the rows of c any distance.
void BatchedMatMul(const Tensor& a, const Tensor& b, const Sink& c);

}  // namespace singa::ops
