#pragma once

// All that libsinga knows of libsinga_cuda.so. The two exchange C++ objects and exceptions, so they
// must come from one build. The module needs no symbol of libsinga: it has its own copy of the
// little that it uses of `core` and `ops`. So it also has its own copy of their static and
// thread-local variables, and never sees what libsinga has put in those.

#include <memory>

#include "singa/core/allocation_mode.h"

namespace singa {

inline constexpr const char* kNoDriver = "no NVIDIA driver is installed";

struct CudaModule {
  /// A digest of the headers that the two share. It is all that may be read of a foreign module.
  const char* interface;
  GpuSurvey (*survey)();
  std::shared_ptr<Device> (*open)(int index, const DeviceOptions& options);
  std::shared_ptr<DeviceMemPool> (*memory)(int index);
};

/// The module's one entry point.
extern "C" SINGA_API const CudaModule* SingaCudaModule();

}  // namespace singa
