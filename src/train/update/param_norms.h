#pragma once

#include <span>
#include <vector>

#include "net/param_store.h"
#include "ops/runtime/reducer.h"

namespace singa {

/// The squared norms of each trainable parameter and of its gradient, in the order of the store.
class ParamNorms {
 public:
  /// The store must outlive this.
  ParamNorms(const ParamStore& params, const std::shared_ptr<Device>& device);

  /// If the parameters are sharded, all the workers must call it, with their group.
  void Measure(ops::Reducer* group);
  /// Two for each parameter.
  std::span<const float> squares() const { return squares_; }

 private:
  const ParamStore& params_;
  Tensor on_device_;
  std::vector<float> squares_;
};

}  // namespace singa
