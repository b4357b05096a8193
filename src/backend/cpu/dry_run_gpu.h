#pragma once

#include <memory>

#include "singa/core/device.h"

namespace singa::cpu {

/// Returns a device on which nets are built as on a GPU, to learn what they would take there. It
/// needs no GPU and a DryRunPool, and its nets must not run.
std::shared_ptr<Device> OpenDryRunGpu(const DeviceOptions& options);

}  // namespace singa::cpu
