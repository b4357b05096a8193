#include "ops/runtime/rounded_weight.h"

#include "core/tensor_access.h"
#include "ops/kernels/elementwise.h"

namespace singa::ops {

Tensor RoundedWeight::Reserve() {
  const std::scoped_lock lock(mutex_);
  if (!copy_.defined()) copy_ = Tensor::Empty(values_.shape(), values_.device(), DType::kBFloat16);
  return copy_;
}

void RoundedWeight::Refresh() {
  const std::scoped_lock lock(mutex_);
  const uint64_t version = TensorAccess::VersionOf(values_);
  if (!copy_.defined() || version_ == version) return;
  Copy(values_, {copy_});
  version_ = version;
}

size_t RoundedWeight::bytes() {
  const std::scoped_lock lock(mutex_);
  return copy_.bytes();
}

}  // namespace singa::ops
