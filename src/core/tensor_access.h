#pragma once

// What the library, and not its users, may do with a tensor.

#include <memory>

#include "singa/core/tensor.h"

namespace singa {

struct TensorAccess {
  /// A view with any strides, from `offset` elements after the first of `x`. Nothing is checked.
  static Tensor View(const Tensor& x, const Shape& shape, const Strides& strides, int64_t offset) {
    return x.View(shape, strides, offset * SizeOf(x.dtype()));
  }

  /// All the storage that `x` lies in, as a vector of its type.
  static Tensor Whole(const Tensor& x);

  /// Makes a tensor for Layer::Define, which has a shape and no memory.
  static Tensor Symbolic(const Shape& shape, std::shared_ptr<Device> device);
  /// Makes a row-major tensor over host memory that is not from the device's pool.
  static Tensor Borrow(const Shape& shape, DType dtype, std::shared_ptr<Device> device,
                       std::shared_ptr<std::byte> memory);
  static bool IsBorrowed(const Tensor& x);
  /// Counts the calls of Assign and Upload on any part of its storage.
  static uint64_t VersionOf(const Tensor& x);
  static bool IsSymbolic(const Tensor& x);

  /// Whether no other handle refers to the storage.
  static bool IsSoleOwner(const Tensor& x) { return x.storage_.use_count() == 1; }
  static std::weak_ptr<const void> StorageOf(const Tensor& x) { return x.storage_; }
};

/// The number of elements from a tensor's first to its last, gaps included.
int64_t ExtentOf(const Tensor& x);

/// The memory that those take.
inline std::span<std::byte> MemoryOf(const Tensor& x) {
  return {static_cast<std::byte*>(x.address()), ExtentOf(x) * SizeOf(x.dtype())};
}

}  // namespace singa
