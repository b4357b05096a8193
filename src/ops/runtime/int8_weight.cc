#include "ops/runtime/int8_weight.h"

#include "core/ceil_divide.h"
#include "core/tensor_access.h"
#include "ops/runtime/checks.h"

namespace singa::ops {

void Int8Weight::Reserve(int axis) {
  const std::scoped_lock lock(mutex_);
  Tensor& packed = copies_[axis].packed;
  if (packed.defined()) return;
  const Shape& shape = matrix_.shape();
  packed = Tensor::Empty({CeilDivide(shape[1 - axis], Factor::kRowUnit) * Factor::kRowUnit,
                          CeilDivide(shape[axis], Factor::kInt8Terms), Factor::kInt8Bytes},
                         matrix_.device(), DType::kUInt8);
}

Factor Int8Weight::FactorAlong(int axis) {
  const std::scoped_lock lock(mutex_);
  Copy& copy = copies_[axis];
  const Tensor factor = axis == 0 ? matrix_ : matrix_.Transpose();
  if (const uint64_t version = TensorAccess::VersionOf(matrix_); copy.version != version) {
    BackendOf(factor, copy.packed).PackInt8Factor(factor, copy.packed);
    copy.version = version;
  }
  return Factor::InInt8(factor, copy.packed);
}

size_t Int8Weight::bytes() {
  const std::scoped_lock lock(mutex_);
  return copies_[0].packed.bytes() + copies_[1].packed.bytes();
}

}  // namespace singa::ops
