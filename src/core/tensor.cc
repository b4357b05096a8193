#include "singa/core/tensor.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "core/bfloat16.h"
#include "core/check.h"
#include "core/dry_run_pool.h"
#include "core/host_mirror.h"
#include "core/host_watcher.h"
#include "core/strides.h"
#include "core/tensor_access.h"

namespace singa {
namespace {

const char* NameOf(DType dtype) {
  switch (dtype) {
    case DType::kFloat32:
      return "float32";
    case DType::kFloat64:
      return "float64";
    case DType::kInt64:
      return "int64";
    case DType::kBFloat16:
      return "bfloat16";
    default:
      return "uint8";
  }
}

/// Calls `visit(index, offset)` for each element: its row-major position, and its place in memory.
template <typename Visit>
void ForEachOffset(const Tensor& tensor, Visit visit) {
  const Shape& shape = tensor.shape();
  Strides position{};
  int64_t offset = 0;
  for (int64_t index = 0; index < tensor.size(); ++index) {
    visit(index, offset);
    for (size_t axis = shape.rank(); axis-- > 0;) {
      offset += tensor.strides()[axis];
      if (++position[axis] < shape[axis]) break;
      offset -= shape[axis] * tensor.strides()[axis];
      position[axis] = 0;
    }
  }
}

void RequireValues(const Tensor& tensor) {
  Require(
      !TensorAccess::IsSymbolic(tensor),
      "a tensor of Layer::Define has no values; a layer that needs them overrides ComputeFeature");
}

void Fetch(const Tensor& tensor, void* host, size_t bytes) {
  RequireValues(tensor);
  HostMirror::OnDevice([&] { tensor.device()->Download(host, tensor.address(), bytes); });
}

void Send(const Tensor& tensor, const void* host, size_t bytes) {
  RequireValues(tensor);
  HostMirror::OnDevice([&] { tensor.device()->Upload(tensor.address(), host, bytes); });
  if (HostWatcher* const watcher = HostWatcher::Current()) watcher->Assigned(tensor);
}

/// The memory from a tensor's first element to its last, gaps included.
std::vector<float> DownloadExtent(const Tensor& tensor) {
  const int64_t extent = ExtentOf(tensor);
  std::vector<float> host(extent);
  if (tensor.dtype() == DType::kBFloat16) {
    std::vector<uint16_t> bits(extent);
    Fetch(tensor, bits.data(), bits.size() * sizeof(uint16_t));
    std::ranges::transform(bits, host.begin(), FromBFloat16);
  } else {
    tensor.device_data<float>();
    Fetch(tensor, host.data(), host.size() * sizeof(float));
  }
  return host;
}

void UploadExtent(const Tensor& tensor, std::span<const float> host) {
  if (tensor.dtype() == DType::kBFloat16) {
    std::vector<uint16_t> bits(host.size());
    std::ranges::transform(host, bits.begin(), ToBFloat16);
    Send(tensor, bits.data(), bits.size() * sizeof(uint16_t));
  } else {
    Send(tensor, host.data(), host.size_bytes());
  }
}

/// For memory that the host can touch. The gaps are left alone, as another thread may write them.
void WriteElements(const Tensor& tensor, std::span<const float> values) {
  if (tensor.dtype() == DType::kBFloat16) {
    auto* const bits = static_cast<uint16_t*>(tensor.address());
    ForEachOffset(tensor,
                  [&](int64_t index, int64_t offset) { bits[offset] = ToBFloat16(values[index]); });
  } else {
    float* const floats = tensor.device_data<float>();
    ForEachOffset(tensor, [&](int64_t index, int64_t offset) { floats[offset] = values[index]; });
  }
  if (HostWatcher* const watcher = HostWatcher::Current()) watcher->Assigned(tensor);
}

void RequireWholeTransfer(const Tensor& tensor, size_t bytes) {
  Require(tensor.IsDense() && tensor.bytes() == bytes,
          "cannot transfer {} bytes: the tensor {} must be row-major and of that size", bytes,
          tensor.shape());
}

}  // namespace

HostWatcher*& HostWatcher::Current() {
  thread_local HostWatcher* current = nullptr;
  return current;
}

class Tensor::Storage {
 public:
  Storage(std::shared_ptr<Device> device, size_t bytes)
      : device_(std::move(device)), bytes_(bytes) {
    device_->BeforeAllocation();
    device_->pool().Malloc(&memory_, bytes);
  }
  /// For a symbolic tensor.
  explicit Storage(std::shared_ptr<Device> device) : device_(std::move(device)), symbolic_(true) {}
  Storage(std::shared_ptr<Device> device, size_t bytes, std::shared_ptr<std::byte> borrowed)
      : device_(std::move(device)),
        bytes_(bytes),
        memory_(borrowed.get()),
        borrowed_(std::move(borrowed)) {}
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  ~Storage() {
    if (!symbolic_ && !borrowed_) device_->pool().Free(memory_);
  }

  const std::shared_ptr<Device>& device() const { return device_; }
  void* memory() const { return memory_; }
  size_t bytes() const { return bytes_; }
  bool symbolic() const { return symbolic_; }
  bool borrowed() const { return borrowed_ != nullptr; }
  std::atomic<uint64_t>& version() { return version_; }

 private:
  std::shared_ptr<Device> device_;
  size_t bytes_ = 0;
  void* memory_ = nullptr;
  std::shared_ptr<std::byte> borrowed_;
  bool symbolic_ = false;
  std::atomic<uint64_t> version_ = 0;
};

Tensor TensorAccess::Symbolic(const Shape& shape, std::shared_ptr<Device> device) {
  Tensor tensor;
  tensor.shape_ = shape;
  tensor.size_ = shape.elements();
  tensor.strides_ = DenseStrides(shape, Layout::kRowMajor);
  tensor.storage_ = std::make_shared<Tensor::Storage>(std::move(device));
  return tensor;
}

Tensor TensorAccess::Borrow(const Shape& shape, DType dtype, std::shared_ptr<Device> device,
                            std::shared_ptr<std::byte> memory) {
  Tensor tensor = Symbolic(shape, device);
  tensor.dtype_ = dtype;
  tensor.address_ = memory.get();
  tensor.storage_ =
      std::make_shared<Tensor::Storage>(std::move(device), tensor.bytes(), std::move(memory));
  return tensor;
}

bool TensorAccess::IsBorrowed(const Tensor& x) { return x.defined() && x.storage_->borrowed(); }

uint64_t TensorAccess::VersionOf(const Tensor& x) { return x.storage_->version(); }

bool TensorAccess::IsSymbolic(const Tensor& x) { return x.defined() && x.storage_->symbolic(); }

Tensor TensorAccess::Whole(const Tensor& x) {
  Tensor whole = x.View({static_cast<int64_t>(x.storage_->bytes() / SizeOf(x.dtype()))}, {1}, 0);
  whole.address_ = static_cast<std::byte*>(x.storage_->memory());
  return whole;
}

int64_t ExtentOf(const Tensor& x) {
  if (x.size() == 0) return 0;
  int64_t extent = 1;
  for (size_t axis = 0; axis < x.shape().rank(); ++axis) {
    extent += (x.shape()[axis] - 1) * x.strides()[axis];
  }
  return extent;
}

Tensor Tensor::Empty(const Shape& shape, std::shared_ptr<Device> device, DType dtype,
                     Layout layout) {
  Require(device != nullptr, "a tensor needs a device");
  Tensor tensor;
  tensor.shape_ = shape;
  tensor.size_ = shape.elements();
  tensor.strides_ = DenseStrides(shape, layout);
  tensor.dtype_ = dtype;
  tensor.storage_ = std::make_shared<Storage>(std::move(device), tensor.bytes());
  tensor.address_ = static_cast<std::byte*>(tensor.storage_->memory());
  return tensor;
}

Tensor Tensor::FromValues(const Shape& shape, std::span<const float> values,
                          std::shared_ptr<Device> device) {
  Tensor tensor = Empty(shape, std::move(device));
  tensor.Assign(values);
  return tensor;
}

const std::shared_ptr<Device>& Tensor::device() const {
  Require(defined(), "the tensor is undefined");
  return storage_->device();
}

bool Tensor::IsDense(Layout layout) const {
  return SameStrides(shape_, strides_, DenseStrides(shape_, layout));
}

bool Tensor::IsSameView(const Tensor& other) const {
  return address_ == other.address_ && shape_ == other.shape_ && dtype_ == other.dtype_ &&
         SameStrides(shape_, strides_, other.strides_);
}

void Tensor::RequireType(DType dtype) const {
  Require(defined(), "the tensor is undefined");
  RequireValues(*this);
  Require(dtype == dtype_, "the tensor holds {}, not {}", NameOf(dtype_), NameOf(dtype));
}

void* Tensor::HostAddress() const {
  if (HostWatcher* const watcher = HostWatcher::Current()) watcher->Exposed(*this);
  if (!device()->asynchronous() || size_ == 0) return address_;
  if (DryRunPool::Of(*device()) != nullptr) return address_;  // It only stands in for a GPU.
  if (void* const copy = HostMirror::Map(*this)) return copy;
  Fail<QueueError>("the host cannot touch a tensor on {}; use ToVector and Assign, or --device cpu",
                   device()->name());
}

Tensor Tensor::View(const Shape& shape, const Strides& strides, size_t byte_offset) const {
  Require(defined(), "the tensor is undefined");
  Require(!storage_->symbolic(),
          "a tensor of Layer::Define has no views; write Reshape(x, ...), Slice(x, ...) or "
          "Transpose(x, ...), which are in singa/ops/ops.h");
  Tensor view = *this;
  view.address_ += byte_offset;
  view.shape_ = shape;
  view.size_ = shape.elements();
  view.strides_ = strides;
  return view;
}

Tensor Tensor::Reshape(const Shape& shape) const {
  Require(shape.elements() == size_, "cannot reshape {} to {}: {} elements are not {}", shape_,
          shape, size_, shape.elements());
  Require(IsDense(), "cannot reshape {} in place: it is not row-major; copy it first", shape_);
  return View(shape, DenseStrides(shape, Layout::kRowMajor), 0);
}

Tensor Tensor::Slice(size_t axis, int64_t begin, int64_t end) const {
  Require(axis < shape_.rank() && 0 <= begin && begin <= end && end <= shape_[axis],
          "cannot slice [{}, {}) from axis {} of {}", begin, end, axis, shape_);
  Shape shape = shape_;
  shape[axis] = end - begin;
  return View(shape, strides_, begin * strides_[axis] * SizeOf(dtype_));
}

Tensor Tensor::Select(size_t axis, int64_t position) const {
  const Tensor slice = Slice(axis, position, position + 1);
  Shape shape;
  Strides strides{};
  for (size_t other = 0; other < shape_.rank(); ++other) {
    if (other == axis) continue;
    strides[shape.rank()] = strides_[other];
    shape.push_back(shape_[other]);
  }
  return slice.View(shape, strides, 0);
}

Tensor Tensor::Transpose(size_t a, size_t b) const {
  Require(std::max(a, b) < shape_.rank(), "cannot exchange axes {} and {} of {}", a, b, shape_);
  Shape shape = shape_;
  Strides strides = strides_;
  std::swap(shape[a], shape[b]);
  std::swap(strides[a], strides[b]);
  return View(shape, strides, 0);
}

Tensor Tensor::Transpose() const {
  Require(shape_.rank() >= 2, "cannot exchange the last two axes of {}", shape_);
  return Transpose(shape_.rank() - 2, shape_.rank() - 1);
}

Tensor Tensor::Broadcast(const Shape& shape) const {
  Require(shape.rank() >= shape_.rank(), "cannot broadcast {} to {}", shape_, shape);
  const size_t added = shape.rank() - shape_.rank();
  Strides strides{};
  for (size_t axis = 0; axis < shape_.rank(); ++axis) {
    const bool same = shape_[axis] == shape[added + axis];
    Require(same || shape_[axis] == 1, "cannot broadcast {} to {}", shape_, shape);
    strides[added + axis] = same ? strides_[axis] : 0;
  }
  return View(shape, strides, 0);
}

Tensor Tensor::Carve(size_t byte_offset, const Shape& shape, DType dtype, Layout layout) const {
  const size_t wanted = shape.elements() * SizeOf(dtype);
  Require(IsDense() && byte_offset <= bytes() && wanted <= bytes() - byte_offset,
          "cannot carve {} bytes at offset {} from a tensor of {}", wanted, byte_offset, bytes());
  Tensor view = View(shape, DenseStrides(shape, layout), byte_offset);
  Require(reinterpret_cast<uintptr_t>(view.address_) % SizeOf(dtype) == 0,
          "cannot carve {} at offset {}: the address is not aligned to {} bytes", NameOf(dtype),
          byte_offset, SizeOf(dtype));
  view.dtype_ = dtype;
  return view;
}

std::vector<float> Tensor::ToVector() const {
  std::vector<float> memory = DownloadExtent(*this);
  if (IsDense()) return memory;
  std::vector<float> values(size_);
  ForEachOffset(*this, [&](int64_t index, int64_t offset) { values[index] = memory[offset]; });
  return values;
}

void Tensor::Assign(std::span<const float> values) const {
  if (dtype_ != DType::kBFloat16) RequireType(DType::kFloat32);
  Require(std::ssize(values) == size_, "cannot assign {} values to a tensor of shape {}",
          values.size(), shape_);
  ++storage_->version();
  if (IsDense()) {
    UploadExtent(*this, values);
    return;
  }
  if (!device()->asynchronous()) {
    WriteElements(*this, values);
    return;
  }
  std::vector<float> memory = DownloadExtent(*this);
  ForEachOffset(*this, [&](int64_t index, int64_t offset) { memory[offset] = values[index]; });
  UploadExtent(*this, memory);
}

void Tensor::Upload(std::span<const std::byte> host) const {
  RequireWholeTransfer(*this, host.size());
  ++storage_->version();
  Send(*this, host.data(), host.size());
}

void Tensor::Download(std::span<std::byte> host) const {
  RequireWholeTransfer(*this, host.size());
  Fetch(*this, host.data(), host.size());
}

}  // namespace singa
