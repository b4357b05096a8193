#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "singa/core/export.h"
#include "singa/core/mem_pool.h"

namespace singa {

class Backend;

/// Gets a line that the user should see. The library prints nothing itself.
using NoticeCallback = std::function<void(const std::string&)>;

/// How a device multiplies. Trained parameters, their gradients and all sums are float32 in each.
enum class Precision : uint8_t {
  kFloat32,
  kTF32,  ///< A GPU's convolutions and matrix products round their factors to 10 bits of mantissa.
  kBF16,  ///< They round them to bfloat16, in which a GPU also keeps most activations.
  kInt8,  ///< On a CPU, products with frozen weights round to 8 bits. A GPU takes it for kBF16.
};

constexpr const char* NameOf(Precision precision) {
  if (precision == Precision::kFloat32) return "float32";
  if (precision == Precision::kInt8) return "int8";
  return precision == Precision::kTF32 ? "TF32" : "bf16";
}

struct DeviceOptions {
  /// What AllocationMode::Parse reads. Only a job can have several devices. Empty means the job's
  /// `gpu`, else the environment variable SINGA_DEVICE, else "auto".
  std::string name = {};
  /// The most CPU threads that work on one operation. 0 means one per available core, which
  /// the workers of a job divide among them.
  int threads = 0;
  /// Where the device gets all its memory, so for a GPU it must hand out that GPU's. A GPU keeps
  /// freed blocks for reuse, and gives one back only once its work is done. Null means no limit.
  std::shared_ptr<DeviceMemPool> pool = {};
  /// Nothing means the job's, else float32 on the CPU and TF32 on a GPU.
  std::optional<Precision> precision = {};
  /// Makes a GPU give the same bits in every run, as the CPU always does.
  bool deterministic = false;
  /// Off switch: false keeps singa's own CPU loops to the instructions that every CPU has.
  bool wide_vectors = true;
  /// Off switch: false keeps the CPU's convolutions from using Winograd's method.
  bool winograd = true;
  /// Off switch: false makes a GPU take cuDNN's first choice of kernel instead of timing several.
  bool autotune = true;
  /// Hears which device "auto" took, and of a precision that the device lacks.
  NoticeCallback on_notice = {};
};

/// Where tensors live and their operations run. Threads may share a device. Tensors keep theirs
/// alive. Only singa derives from it.
class SINGA_API Device {
 public:
  /// Throws InputError, saying what is missing, if there is no such device.
  static std::shared_ptr<Device> Open(const DeviceOptions& options = {});

  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  virtual ~Device() = default;

  /// As `DeviceOptions::name` spells it.
  virtual std::string name() const = 0;
  /// For people, as in "cpu (2 threads)".
  virtual std::string description() const = 0;
  /// The one that it really computes in.
  virtual Precision precision() const { return Precision::kFloat32; }
  /// Whether operations are only queued when they return, and run later in that order.
  virtual bool asynchronous() const { return false; }
  /// How many of the CPU's threads work on one operation.
  virtual int threads() const { return 1; }
  DeviceMemPool& pool() const { return *pool_; }

  /// Copies from the host, after the work queued so far. `host` is free for reuse on return.
  virtual void Upload(void* memory, const void* host, size_t bytes) = 0;
  /// Copies to the host, after the work queued so far, and waits for the copy.
  virtual void Download(void* host, const void* memory, size_t bytes) = 0;
  /// Waits for the work queued so far.
  virtual void Synchronize() = 0;
  /// Makes this the calling thread's current device, for code that calls CUDA itself. singa's own
  /// operations do not need that, and restore a device that the thread has been using.
  virtual void BindThread() {}

  // Internal.
  virtual Backend& backend() = 0;
  /// Whether its nets keep activations as bfloat16.
  bool keeps_bfloat16() const { return precision() == Precision::kBF16 && asynchronous(); }
  /// Whether its tensors may lie in a mapped file, and so outside its pool.
  virtual bool maps_files() const { return false; }

 protected:
  explicit Device(std::shared_ptr<DeviceMemPool> pool) : pool_(std::move(pool)) {}

 private:
  friend class Tensor;

  /// Throws Error if this thread may not make a tensor now.
  virtual void BeforeAllocation() {}

  std::shared_ptr<DeviceMemPool> pool_;
};

/// A pool that passes each request to the allocator of "cpu" or "cuda:N", for one of your own to
/// build on. Throws InputError if there is no such device.
SINGA_API std::shared_ptr<DeviceMemPool> PlainMemoryOf(const std::string& device);

}  // namespace singa
