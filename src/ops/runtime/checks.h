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

}  // namespace singa::ops
