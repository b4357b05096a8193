#include "backend/cpu/cpu_device.h"

#include <omp.h>

#include <cstring>

#include "backend/cpu/cpu_backend.h"
#include "backend/cpu/dry_run_gpu.h"
#include "core/dry_run_pool.h"
#include "core/system/module_path.h"
#include "core/system/resource_limits.h"

namespace singa::cpu {
namespace {

constexpr int kMaxThreads = 1024;

/// OpenMP's settings are the usual way to limit a numerical library, so they count here too.
int ThreadsFor(int wanted) {
  if (wanted == 0 && !Environment("OMP_NUM_THREADS").empty()) {
    wanted = omp_get_max_threads();
  } else if (wanted == 0) {
    // With places, OpenMP has bound this thread to one of them, and knows how many there were.
    wanted = omp_get_num_places() > 0 ? WithinCpuQuota(omp_get_max_threads()) : AvailableCores();
  }
  return std::min(wanted, omp_get_thread_limit());
}

/// Returns float32 in the place of a precision that would not be faster.
Precision PrecisionFor(const DeviceOptions& options, const ParallelLoops& loops) {
  const Precision wanted = options.precision.value_or(Precision::kFloat32);
  if (wanted == Precision::kFloat32 || (wanted == Precision::kInt8 && loops.wide()) ||
      (wanted == Precision::kBF16 && loops.wide() && HasFastBFloat16()))
    return wanted;
  if (options.on_notice) {
    options.on_notice(
        fmt::format("the cpu computes in float32, as it has no faster {}", NameOf(wanted)));
  }
  return Precision::kFloat32;
}

class CpuDevice final : public Device {
 public:
  explicit CpuDevice(const DeviceOptions& options)
      : Device(options.pool ? options.pool : std::make_shared<CachingMemPool>()),
        backend_(options),
        default_pool_(!options.pool) {}

  std::string name() const override { return "cpu"; }
  std::string description() const override {
    return fmt::format(
        "cpu ({} thread{}{})", threads(), threads() == 1 ? "" : "s",
        precision() == Precision::kFloat32 ? "" : fmt::format(", {}", NameOf(precision())));
  }
  Precision precision() const override { return backend_.precision(); }
  int threads() const override { return backend_.loops().threads(); }

  void Upload(void* memory, const void* host, size_t bytes) override {
    if (bytes > 0) std::memcpy(memory, host, bytes);
  }
  void Download(void* host, const void* memory, size_t bytes) override {
    if (bytes > 0) std::memcpy(host, memory, bytes);
  }
  void Synchronize() override {}  // Every kernel has finished when it returns.

  Backend& backend() override { return backend_; }
  bool maps_files() const override { return default_pool_; }

 private:
  CpuBackend backend_;
  bool default_pool_;
};

}  // namespace

CpuBackend::CpuBackend(const DeviceOptions& options)
    : loops_(ThreadsFor(options.threads),
             options.wide_vectors ? BestInstructionSet() : InstructionSet::kBaseline),
      precision_(PrecisionFor(options, loops_)),
      winograd_(options.winograd),
      dry_run_(dynamic_cast<DryRunPool*>(options.pool.get()) != nullptr) {}

std::shared_ptr<Device> OpenCpuDevice(const DeviceOptions& options) {
  Require(options.name == "cpu", "there is no device \"{}\"; did you mean \"cpu\"?", options.name);
  Require(options.threads >= 0 && options.threads <= kMaxThreads,
          "cannot use {} threads; give a number from 1 to {}", options.threads, kMaxThreads);
  if (const auto* pool = dynamic_cast<DryRunPool*>(options.pool.get());
      pool != nullptr && pool->for_gpu())
    return OpenDryRunGpu(options);
  return std::make_shared<CpuDevice>(options);
}

}  // namespace singa::cpu
