#include "config/open_device.h"

#include "config/partitioning.h"
#include "core/check.h"
#include "core/device_choice.h"
#include "core/dry_run_pool.h"
#include "net/user/user_types.h"
#include "singa/core/allocation_mode.h"
#include "singa/job.pb.h"

namespace singa {
namespace {

Precision PrecisionOf(const JobProto& job) {
  switch (job.precision()) {
    case JobProto::kFloat32:
      return Precision::kFloat32;
    case JobProto::kBF16:
      return Precision::kBF16;
    case JobProto::kInt8:
      return Precision::kInt8;
    default:
      return Precision::kTF32;
  }
}

std::shared_ptr<Device> OpenWithPool(const JobProto& job, DeviceOptions options) {
  if (!job.has_memory_pool()) return Device::Open(options);
  options.name = DeviceChoice::Of(options.name, options.on_notice).Single();
  const MemoryPoolProto& pool = job.memory_pool();
  if (!options.pool && (pool.has_user_type() || pool.has_user_conf() || !pool.has_limit_mib())) {
    options.pool = WithinField("memory_pool", "", [&] {
      return Create<DeviceMemPool>(pool.user_type(), pool.user_conf(),
                                   {.memory = PlainMemoryOf(options.name)});
    });
  }
  if (pool.has_limit_mib()) {
    options.pool = std::make_shared<CachingMemPool>(
        MemoryLimitOf(job), options.pool ? options.pool : PlainMemoryOf(options.name));
  }
  return Device::Open(options);
}

}  // namespace

std::shared_ptr<Device> OpenDevice(const JobProto& job, DeviceOptions options) {
  if (!options.precision && job.has_precision()) options.precision = PrecisionOf(job);
  options.deterministic = options.deterministic || job.deterministic();
  options.winograd = options.winograd && job.optimize().winograd();
  options.autotune = options.autotune && job.optimize().autotune();
  if (options.name.empty() && !job.gpu().empty()) {
    options.name = WithinField("gpu", "", [&] {
      return DeviceChoice::Of(
                 AllocationMode::MultiGPU({job.gpu().begin(), job.gpu().end()}).ToString(), {})
          .Single();
    });
  }
  return OpenWithPool(job, options);
}

std::shared_ptr<Device> OpenDryRunDevice(const JobProto& job, DeviceOptions options, bool for_gpu) {
  options.name = "cpu";
  options.pool = std::make_shared<DryRunPool>(for_gpu);
  options.deterministic = options.deterministic || job.deterministic();
  options.winograd = options.winograd && job.optimize().winograd();
  if (!options.precision && job.has_precision()) options.precision = PrecisionOf(job);
  options.on_notice = nullptr;
  return Device::Open(options);
}

}  // namespace singa
