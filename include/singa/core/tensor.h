#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <type_traits>
#include <vector>

#include "singa/core/device.h"
#include "singa/core/export.h"
#include "singa/core/shape.h"

namespace singa {

/// Only a GPU computes with kBFloat16, in which the CPU keeps frozen parameters. kFloat64 only
/// carries sums between workers.
enum class DType : uint8_t { kFloat32, kUInt8, kInt64, kBFloat16, kFloat64 };

constexpr size_t SizeOf(DType dtype) {
  switch (dtype) {
    case DType::kFloat32:
      return sizeof(float);
    case DType::kInt64:
      return sizeof(int64_t);
    case DType::kBFloat16:
      return sizeof(uint16_t);
    case DType::kFloat64:
      return sizeof(double);
    default:
      return sizeof(uint8_t);
  }
}

template <typename T>
constexpr DType DTypeOf() {
  if constexpr (std::is_same_v<T, float>) {
    return DType::kFloat32;
  } else if constexpr (std::is_same_v<T, int64_t>) {
    return DType::kInt64;
  } else if constexpr (std::is_same_v<T, double>) {
    return DType::kFloat64;
  } else {
    static_assert(std::is_same_v<T, uint8_t>, "tensors hold float, double, int64_t or uint8_t");
    return DType::kUInt8;
  }
}

/// A cheap handle to typed, strided storage on a device.
///
/// Copies and views share the storage, which lives as long as any of them, and neither allocates.
/// As with a pointer, `const` protects the handle and not the elements. Threads may share a tensor
/// that nobody writes. A call that does not fit the tensor throws InputError.
class SINGA_API Tensor {
 public:
  /// A handle to nothing.
  Tensor() = default;

  /// Uninitialised storage from the device's pool. Throws OutOfMemoryError.
  static Tensor Empty(const Shape& shape, std::shared_ptr<Device> device,
                      DType dtype = DType::kFloat32, Layout layout = Layout::kRowMajor);
  /// A copy of `values`, which are in row-major order.
  static Tensor FromValues(const Shape& shape, std::span<const float> values,
                           std::shared_ptr<Device> device);

  bool defined() const { return storage_ != nullptr; }
  const Shape& shape() const { return shape_; }
  const Strides& strides() const { return strides_; }
  DType dtype() const { return dtype_; }
  int64_t size() const { return size_; }
  size_t bytes() const { return size_ * SizeOf(dtype_); }
  const std::shared_ptr<Device>& device() const;

  /// Whether the elements fill one run of memory in that order.
  bool IsDense(Layout layout = Layout::kRowMajor) const;
  /// Whether `other` has the same elements in the same places.
  bool IsSameView(const Tensor& other) const;

  /// The address of the first element, in the device's memory.
  void* address() const { return address_; }
  /// The same, for elements of that type.
  template <typename T = float>
  T* device_data() const {
    RequireType(DTypeOf<std::remove_const_t<T>>());
    return static_cast<T*>(address());
  }
  /// The same, for the host to read and write. For a tensor on a GPU it throws Error, except within
  /// a call of a layer of your own, which gets a copy that singa keeps in step.
  template <typename T = float>
  T* data() const {
    RequireType(DTypeOf<std::remove_const_t<T>>());
    return static_cast<T*>(HostAddress());
  }

  /// A view with another shape. This tensor must be row-major and have as many elements.
  [[nodiscard]] Tensor Reshape(const Shape& shape) const;
  /// A view of the positions [begin, end) of one axis.
  [[nodiscard]] Tensor Slice(size_t axis, int64_t begin, int64_t end) const;
  /// A view of one position of an axis, without that axis.
  [[nodiscard]] Tensor Select(size_t axis, int64_t position) const;
  /// A view with two axes exchanged.
  [[nodiscard]] Tensor Transpose(size_t a, size_t b) const;
  /// The same for the last two.
  [[nodiscard]] Tensor Transpose() const;
  /// A view that repeats axes of size 1, and adds leading ones, to reach `shape`.
  [[nodiscard]] Tensor Broadcast(const Shape& shape) const;
  /// A dense tensor laid over this row-major tensor's bytes, from `byte_offset` on.
  [[nodiscard]] Tensor Carve(size_t byte_offset, const Shape& shape, DType dtype = DType::kFloat32,
                             Layout layout = Layout::kRowMajor) const;

  /// Copies float32 or bfloat16 elements to the host, in row-major order whatever the strides.
  std::vector<float> ToVector() const;
  /// The reverse of ToVector. On a GPU it also rewrites the gaps between strided elements.
  void Assign(std::span<const float> values) const;
  /// Fills a row-major tensor from exactly `bytes()` host bytes. Allocates nothing.
  void Upload(std::span<const std::byte> host) const;
  /// The reverse of Upload.
  void Download(std::span<std::byte> host) const;

 private:
  friend struct TensorAccess;
  class Storage;

  void RequireType(DType dtype) const;
  void* HostAddress() const;
  Tensor View(const Shape& shape, const Strides& strides, size_t byte_offset) const;

  std::shared_ptr<Storage> storage_;
  std::byte* address_ = nullptr;
  Shape shape_;
  Strides strides_{};
  int64_t size_ = 0;
  DType dtype_ = DType::kFloat32;
};

/// Whether a result replaces what a tensor holds or is added to it.
enum class Write : uint8_t { kOverwrite, kAdd };

/// Where a result goes, and how. Without a tensor, nobody wants the result.
struct Sink {
  Tensor tensor;
  Write write = Write::kOverwrite;

  explicit operator bool() const { return tensor.defined(); }
  bool adds() const { return write == Write::kAdd; }
};

/// Memory that the net lends to one layer, as bytes.
struct Workspace {
  Tensor scratch;  ///< Holds nothing from one call to the next.
  Tensor saved;    ///< Survives from a forward pass to its backward pass.
};

}  // namespace singa
