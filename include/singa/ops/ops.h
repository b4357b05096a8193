#pragma once

// Operations on float tensors that return new, row-major ones from the device's pool. Operands
// must be on one device, and may have any strides. A misfit throws InputError with the shapes.

#include "singa/core/export.h"
#include "singa/core/tensor.h"

namespace singa {

SINGA_API Tensor Full(const Shape& shape, float value, std::shared_ptr<Device> device);
/// A copy with storage of its own.
SINGA_API Tensor Clone(const Tensor& x);

/// Shapes are aligned at their last axes, and axes of size 1 are repeated.
SINGA_API Tensor Add(const Tensor& a, const Tensor& b);
SINGA_API Tensor Subtract(const Tensor& a, const Tensor& b);
SINGA_API Tensor Multiply(const Tensor& a, const Tensor& b);

SINGA_API Tensor Relu(const Tensor& x);
SINGA_API Tensor Sigmoid(const Tensor& x);
SINGA_API Tensor Tanh(const Tensor& x);

/// Sums over one axis, which stays with size 1.
SINGA_API Tensor Sum(const Tensor& x, size_t axis);
/// [m, k] times [k, n].
SINGA_API Tensor MatMul(const Tensor& a, const Tensor& b);
/// The softmax of each row of a matrix.
SINGA_API Tensor Softmax(const Tensor& x);

/// Writes `x`, broadcast, into an existing tensor, or its sum over the axes that the sink has
/// fewer of. This is how a result becomes a layer's output or gradient. An empty sink is skipped.
/// The two must be the same view or not overlap at all; Clone `x` first if they might.
SINGA_API void Store(const Tensor& x, const Sink& sink);

}  // namespace singa
