#pragma once

// The arithmetic of shapes that many ops need.

#include <span>

#include "core/check.h"
#include "singa/core/tensor.h"

namespace singa::ops {

/// Returns the axis as counted from the front. Throws InputError if `x` has none such.
inline size_t AxisOf(const Tensor& x, int axis) {
  const auto rank = static_cast<int>(x.shape().rank());
  Require(x.defined(), "the tensor is undefined");
  Require(axis >= -rank && axis < rank, "there is no axis {} of {}", axis, x.shape());
  return axis < 0 ? axis + rank : axis;
}

inline int64_t LastSize(const Shape& shape) { return shape[shape.rank() - 1]; }

inline Shape WithSize(Shape shape, size_t axis, int64_t size) {
  shape[axis] = size;
  return shape;
}

inline Shape Leading(const Shape& shape, size_t axes) {
  return Shape(std::span(shape.begin(), axes));
}

/// Returns the shape with one more axis at its end.
inline Shape Appended(Shape shape, int64_t size) {
  shape.push_back(size);
  return shape;
}

/// Returns the shape with all axes but the batch merged into one.
inline Shape Flattened(const Shape& shape) { return {shape[0], shape.Sample().elements()}; }
inline Tensor Flattened(const Tensor& tensor) { return tensor.Reshape(Flattened(tensor.shape())); }

/// Returns the shape as [outer, that axis, inner].
inline Shape AroundAxis(const Shape& shape, size_t axis) {
  const Shape inner(std::span(shape.begin() + axis + 1, shape.end()));
  return {Leading(shape, axis).elements(), shape[axis], inner.elements()};
}

/// Returns a view of a row-major sink, which may be empty, with another shape.
inline Sink Reshaped(const Sink& sink, const Shape& shape) {
  if (!sink || sink.tensor.shape() == shape) return sink;
  return {sink.tensor.Reshape(shape), sink.write};
}

}  // namespace singa::ops
