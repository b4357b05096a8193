#pragma once

#include <cstdint>

#include "singa/core/tensor.h"

namespace singa {

/// Updater::Update in its three parts, of which a device can record the second.
class UpdateParts {
 public:
  virtual ~UpdateParts() = default;

  virtual void BeginStep(int64_t step) = 0;
  /// The same work in every step. It changes nothing unless `halt`, a float [1], is 0.
  virtual void Apply(const Tensor& halt) = 0;
  virtual void FinishStep(int64_t step) = 0;
};

}  // namespace singa
