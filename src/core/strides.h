#pragma once

#include "singa/core/shape.h"

namespace singa {

Strides DenseStrides(const Shape& shape, Layout layout);

/// Whether both put every element of `shape` in the same place. Axes of size 1 do not matter.
bool SameStrides(const Shape& shape, const Strides& a, const Strides& b);

}  // namespace singa
