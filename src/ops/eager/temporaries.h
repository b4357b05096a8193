#pragma once

#include <map>
#include <memory>
#include <vector>

#include "singa/core/tensor.h"

namespace singa::ops {

/// Memory for the results of public operations. A block is lent again once no handle refers to it,
/// and never goes back to the pool. So work that repeats soon stops allocating, and a GPU can
/// replay it. For one thread.
class Temporaries {
 public:
  explicit Temporaries(std::shared_ptr<Device> device) : device_(std::move(device)) {}

  const std::shared_ptr<Device>& device() const { return device_; }
  size_t bytes() const { return bytes_; }

  /// Uninitialised, row-major floats.
  Tensor Take(const Shape& shape);

 private:
  std::shared_ptr<Device> device_;
  std::map<size_t, std::vector<Tensor>> blocks_;  // By size.
  size_t bytes_ = 0;
};

}  // namespace singa::ops
