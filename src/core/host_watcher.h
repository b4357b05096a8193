#pragma once

#include "singa/core/tensor.h"

namespace singa {

/// Hears when its thread changes a tensor without an operation.
class HostWatcher {
 public:
  virtual ~HostWatcher() = default;

  /// After Tensor::Assign and Upload.
  virtual void Assigned(const Tensor& tensor) = 0;
  /// After Tensor::data, through which the host may or may not write.
  virtual void Exposed(const Tensor& tensor) = 0;

  /// This thread's, which is usually null.
  static HostWatcher*& Current();
};

}  // namespace singa
