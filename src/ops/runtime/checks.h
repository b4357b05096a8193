#pragma once

// What an operation checks before it calls its back end.

#include "core/check.h"
#include "ops/runtime/backend.h"

namespace singa::ops {

/// The back end of the device that all these tensors must be on.
template <typename... Tensors>
Backend& BackendOf(const Tensor& first, const Tensors&... others) {
  Require(((others.device() == first.device()) && ...),
          "the tensors of one operation must be on one device, from one call of Device::Open");
  return first.device()->backend();
}

inline void RequireShape(const char* what, const Tensor& tensor, const Shape& shape) {
  Require(tensor.shape() == shape, "{} must be {}, not {}", what, shape, tensor.shape());
}

inline void RequireDense(const char* what, const Tensor& tensor, const Shape& shape) {
  RequireShape(what, tensor, shape);
  Require(tensor.IsDense(), "{} must be row-major", what);
}

/// The same for a matrix, whose rows may be padded on a GPU.
inline void RequireRows(const char* what, const Tensor& matrix, const Shape& shape) {
  if (!matrix.device()->asynchronous() || matrix.strides()[1] != 1)
    RequireDense(what, matrix, shape);
  RequireShape(what, matrix, shape);
}

}  // namespace singa::ops
