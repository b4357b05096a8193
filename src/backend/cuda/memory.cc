#include "backend/cuda/memory.h"

#include "core/check.h"
#include "core/text.h"

namespace singa::cuda {
namespace {

class RuntimeMemPool final : public DeviceMemPool {
 public:
  explicit RuntimeMemPool(int index) : index_(index) {}

  void Malloc(void** ptr, size_t size) override {
    const DeviceScope scope(index_);
    try {
      Check(cudaMalloc(ptr, size), "allocating");
    } catch (const OutOfMemoryError&) {
      const auto [free, total] = GetMemUsage();
      Fail<OutOfMemoryError>("out of memory: {} requested, and cuda:{} has {} unused of {}",
                             FormatBytes(size), index_, FormatBytes(free), FormatBytes(total));
    }
  }

  void Free(void* ptr) override {
    const DeviceScope scope(index_);
    cudaFree(ptr);
  }

  std::pair<size_t, size_t> GetMemUsage() override {
    const DeviceScope scope(index_);
    std::pair<size_t, size_t> usage;
    Check(cudaMemGetInfo(&usage.first, &usage.second), "measuring the GPU's memory");
    return usage;
  }

 private:
  const int index_;
};

/// Stands between a queue's cache and its supplier, which knows nothing of the queue.
class DrainingMemPool final : public DeviceMemPool {
 public:
  DrainingMemPool(std::shared_ptr<Queue> queue, std::shared_ptr<DeviceMemPool> supplier)
      : queue_(std::move(queue)), supplier_(std::move(supplier)) {}

  void Malloc(void** ptr, size_t size) override {
    const DeviceScope scope(queue_->index());
    supplier_->Malloc(ptr, size);
    cudaPointerAttributes found{};
    const bool on_device =
        cudaPointerGetAttributes(&found, *ptr) == cudaSuccess &&
        (found.type == cudaMemoryTypeManaged ||
         (found.type == cudaMemoryTypeDevice && found.device == queue_->index()));
    if (on_device && reinterpret_cast<uintptr_t>(*ptr) % kAlignment == 0) return;
    supplier_->Free(*ptr);
    Fail("the pool given to cuda:{} must hand out memory of that GPU, aligned to {} bytes",
         queue_->index(), kAlignment);
  }

  void Free(void* ptr) override {
    const DeviceScope scope(queue_->index());
    queue_->Drain();
    supplier_->Free(ptr);
  }

  std::pair<size_t, size_t> GetMemUsage() override { return supplier_->GetMemUsage(); }

 private:
  const std::shared_ptr<Queue> queue_;
  const std::shared_ptr<DeviceMemPool> supplier_;
};

}  // namespace

std::shared_ptr<DeviceMemPool> MakeRuntimePool(int index) {
  return std::make_shared<RuntimeMemPool>(index);
}

std::shared_ptr<CachingMemPool> MakeQueuePool(std::shared_ptr<Queue> queue,
                                              std::shared_ptr<DeviceMemPool> supplier) {
  if (!supplier) supplier = MakeRuntimePool(queue->index());
  return std::make_shared<CachingMemPool>(
      CachingMemPool::kNoLimit,
      std::make_shared<DrainingMemPool>(std::move(queue), std::move(supplier)));
}

Block::Block(const std::shared_ptr<DeviceMemPool>& pool, size_t bytes) {
  void* memory = nullptr;
  pool->Malloc(&memory, bytes);
  memory_.reset(memory, [pool](void* block) { pool->Free(block); });
}

}  // namespace singa::cuda
