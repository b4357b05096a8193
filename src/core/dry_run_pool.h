#pragma once

#include <map>
#include <mutex>

#include "singa/core/mem_pool.h"
#include "singa/core/tensor.h"

namespace singa {

/// A pool for the CPU on which nets are built only to learn what they would take. Its blocks are
/// address space that reads as zeros, and takes memory only where it is written. Nothing zeroes,
/// initialises or loads a large one, so such a net must not run.
class DryRunPool final : public DeviceMemPool {
 public:
  /// With `for_gpu`, its device builds nets as a GPU would.
  explicit DryRunPool(bool for_gpu = false) : for_gpu_(for_gpu) {}

  /// The device's, or null if it has another kind.
  static const DryRunPool* Of(const Device& device) {
    return dynamic_cast<const DryRunPool*>(&device.pool());
  }
  /// Whether the tensor lies in a large block of such a pool, and so is not to be written.
  static bool Spares(const Tensor& tensor);

  void Malloc(void** ptr, size_t size) override;
  void Free(void* ptr) override;

  bool for_gpu() const { return for_gpu_; }
  /// What a real pool would have handed out.
  size_t in_use() const;

 private:
  const bool for_gpu_;
  mutable std::mutex mutex_;        // Guards what follows.
  std::map<void*, size_t> blocks_;  // With their sizes.
};

}  // namespace singa
