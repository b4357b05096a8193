#pragma once

#include <utility>

#include "singa/core/tensor.h"

namespace singa::ops {

/// Cuts consecutive float tensors from a workspace. Without one it only counts, so that the same
/// code finds the workspace's size and later divides it.
class Carver {
 public:
  explicit Carver(Tensor memory = {}) : memory_(std::move(memory)) {}

  Tensor Take(const Shape& shape) {
    const size_t offset = std::exchange(bytes_, bytes_ + AlignUp(shape.elements() * sizeof(float)));
    return memory_.defined() ? memory_.Carve(offset, shape) : Tensor();
  }
  size_t bytes() const { return bytes_; }

 private:
  Tensor memory_;
  size_t bytes_ = 0;
};

}  // namespace singa::ops
