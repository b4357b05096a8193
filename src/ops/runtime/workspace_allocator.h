#pragma once

#include <utility>

#include "singa/core/tensor.h"

namespace singa::ops {

/// Cuts consecutive tensors from a workspace. Without one it only counts, so that the same
/// code finds the workspace's size and later divides it.
class WorkspaceAllocator {
 public:
  explicit WorkspaceAllocator(Tensor memory = {}) : memory_(std::move(memory)) {}

  Tensor Take(const Shape& shape, DType dtype = DType::kFloat32) {
    const size_t offset = std::exchange(bytes_, bytes_ + AlignUp(shape.elements() * SizeOf(dtype)));
    return memory_.defined() ? memory_.Carve(offset, shape, dtype) : Tensor();
  }
  Tensor TakeBytes(size_t bytes) { return Take({static_cast<int64_t>(bytes)}, DType::kUInt8); }
  size_t bytes() const { return bytes_; }

 private:
  Tensor memory_;
  size_t bytes_ = 0;
};

}  // namespace singa::ops
