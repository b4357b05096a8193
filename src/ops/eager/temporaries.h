#pragma once

#include <map>
#include <memory>
#include <memory_resource>
#include <vector>

#include "ops/op.h"

namespace singa::ops {

/// The memory and the plans of eager operations. A block is lent again once no handle refers to it,
/// and never goes back to the pool. So work that repeats soon stops allocating, and a GPU can
/// replay it. For one thread.
class Temporaries {
 public:
  explicit Temporaries(std::shared_ptr<Device> device) : device_(std::move(device)) {}

  const std::shared_ptr<Device>& device() const { return device_; }
  size_t bytes() const { return bytes_; }

  /// Returns an uninitialised tensor.
  Tensor Take(const Shape& shape, Format format = {});
  PlanCache& plans() { return plans_; }
  /// For the ops themselves, and their lists of operands.
  std::pmr::memory_resource& host_memory() { return host_memory_; }

 private:
  std::shared_ptr<Device> device_;
  std::map<size_t, std::vector<Tensor>> blocks_;  // By size.
  size_t bytes_ = 0;
  PlanCache plans_;
  std::pmr::unsynchronized_pool_resource host_memory_{{.largest_required_pool_block = 1 << 20}};
};

}  // namespace singa::ops
