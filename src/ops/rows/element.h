#pragma once

#include "core/bfloat16.h"
#include "singa/core/tensor.h"

namespace singa::ops {

/// A bfloat16 that a row kernel reads and writes as it would a float.
class BFloat16Element {
 public:
  BFloat16Element() = default;
  // NOLINTBEGIN(*-explicit-*): a kernel is written once for both types.
  SINGA_HOST_DEVICE BFloat16Element(float value) : bits_(ToBFloat16(value)) {}
  SINGA_HOST_DEVICE operator float() const { return FromBFloat16(bits_); }
  // NOLINTEND(*-explicit-*)

 private:
  uint16_t bits_;
};

/// Returns the elements of a tensor that holds this type.
template <typename Element>
using ElementsOf = Element* (*)(const Tensor&);

/// Calls `function` with the ElementsOf for float32 or bfloat16.
void WithElements(DType dtype, const auto& function) {
  if (dtype == DType::kBFloat16) {
    function(+[](const Tensor& x) { return static_cast<BFloat16Element*>(x.address()); });
  } else {
    function(+[](const Tensor& x) { return x.device_data(); });
  }
}

}  // namespace singa::ops
