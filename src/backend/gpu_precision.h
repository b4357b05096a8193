#pragma once

#include "singa/core/device.h"

namespace singa {

/// Returns the precision of a GPU that has them all.
inline Precision GpuPrecisionFor(const DeviceOptions& options) {
  const Precision wanted = options.precision.value_or(Precision::kTF32);
  return wanted == Precision::kInt8 ? Precision::kBF16 : wanted;
}

}  // namespace singa
